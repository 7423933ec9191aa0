use fearless_simd::Level;

/// A SIMD instruction set that this processor has.
#[derive(Clone, Copy, Debug)]
pub struct InstructionSet {
    name: &'static str,
    /// The token that `fearless_simd::dispatch!` takes.
    pub level: Level,
}

impl InstructionSet {
    /// Lists every set that the kernels can use on this processor, fastest first. The last is `baseline`, which every
    /// processor of this architecture has: SSE2 on x86-64, NEON on AArch64.
    pub fn available() -> Vec<Self> {
        let mut sets = Vec::new();
        #[cfg(target_arch = "x86_64")]
        {
            use fearless_simd::Simd;
            let best = Level::new();
            sets.extend(best.as_avx512().map(|simd| Self { name: "avx512", level: simd.level() }));
            sets.extend(best.as_avx2().map(|simd| Self { name: "avx2", level: simd.level() }));
        }
        sets.push(Self { name: "baseline", level: Level::baseline() });
        sets
    }

    /// Returns `avx512`, `avx2` or `baseline`.
    pub fn name(self) -> &'static str {
        self.name
    }
}

/// Chooses the fastest available set.
impl Default for InstructionSet {
    fn default() -> Self {
        Self::available()[0]
    }
}

impl std::str::FromStr for InstructionSet {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let sets = Self::available();
        sets.iter().copied().find(|set| set.name == name).ok_or_else(|| {
            let names: Vec<_> = sets.iter().map(|set| set.name).collect();
            format!("this processor offers {}", names.join(", "))
        })
    }
}
