//! Shaders, which are compiled on first use and then cached.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use swathflow_kernels::stack::definition::{COUNTS, REALS};
use swathflow_kernels::unwrap::growth::{DROPPED, TOLERANCE, WRAPPED};

/// The threads of a workgroup, unless a shader has a size of its own.
pub(crate) const GROUP: usize = 64;
/// The workgroups in one row of a dispatch. Each axis is limited, so a dispatch is folded into
/// rows.
pub(crate) const GROUPS_IN_ROW: usize = 1 << 15;

/// One entry point. Binding 0 is a uniform, and the rest are storage buffers.
pub(crate) struct Shader {
    pub entry: &'static str,
    /// The source files, which are concatenated since WGSL has no imports.
    pub sources: &'static [&'static str],
    /// The constants that are needed at compile time, such as the lengths of arrays.
    pub constants: Vec<(&'static str, usize)>,
}

impl Shader {
    pub const fn new(entry: &'static str, sources: &'static [&'static str]) -> Self {
        Self { entry, sources, constants: Vec::new() }
    }

    /// Returns the whole WGSL source, with the constants that it shares with the CPU's kernels.
    fn text(&self) -> String {
        let common = [
            ("GROUP", GROUP),
            ("GROUPS_IN_ROW", GROUPS_IN_ROW),
            ("WRAPPED", WRAPPED as usize),
            ("DROPPED", DROPPED as usize),
        ];
        let counts = (common.iter().chain(&COUNTS).chain(&self.constants))
            .map(|(name, value)| format!("const {name}: u32 = {value}u;\n"));
        let reals = (REALS.iter().chain(&[("TOLERANCE", TOLERANCE)]))
            .map(|(name, value)| format!("const {name}: f32 = {value:?};\n"));
        let constants = String::from_iter(counts.chain(reals));
        constants + include_str!("common.wgsl") + &self.sources.concat()
    }

    fn compile(&self, device: &wgpu::Device, reads: usize, writes: usize) -> wgpu::ComputePipeline {
        let source = wgpu::ShaderModuleDescriptor {
            label: Some(self.entry),
            source: wgpu::ShaderSource::Wgsl(self.text().into()),
        };
        // A loop with a guard is not unrolled, and its arrays then stay out of the registers.
        let mut checks = wgpu::ShaderRuntimeChecks::checked();
        checks.force_loop_bounding = false;
        // SAFETY: every loop of our shaders ends, whatever the data. Indices are still checked.
        #[expect(unsafe_code, reason = "bounds checks in shaders are turned off")]
        let module = unsafe { device.create_shader_module_trusted(source, checks) };
        let entry = |binding: usize| wgpu::BindGroupLayoutEntry {
            binding: binding as u32,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer {
                ty: match binding {
                    0 => wgpu::BufferBindingType::Uniform,
                    _ => wgpu::BufferBindingType::Storage { read_only: binding <= reads },
                },
                has_dynamic_offset: false,
                min_binding_size: None,
            },
            count: None,
        };
        let bindings = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
            label: Some(self.entry),
            entries: &Vec::from_iter((0..=reads + writes).map(entry)),
        });
        let layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            bind_group_layouts: &[Some(&bindings)],
            ..Default::default()
        });
        device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: Some(self.entry),
            layout: Some(&layout),
            module: &module,
            entry_point: Some(self.entry),
            compilation_options: wgpu::PipelineCompilationOptions {
                zero_initialize_workgroup_memory: false,
                ..Default::default()
            },
            cache: None,
        })
    }
}

type Key = (&'static str, Vec<(&'static str, usize)>);

#[derive(Default)]
pub(crate) struct Pipelines(Mutex<HashMap<Key, Arc<OnceLock<wgpu::ComputePipeline>>>>);

impl Pipelines {
    /// Returns the pipeline of a `shader` that `reads` so many buffers and `writes` so many.
    pub fn get(
        &self,
        device: &wgpu::Device,
        shader: &Shader,
        reads: usize,
        writes: usize,
    ) -> wgpu::ComputePipeline {
        let key = (shader.entry, shader.constants.clone());
        let slot = Arc::clone(self.0.lock().expect("no holder panics").entry(key).or_default());
        slot.get_or_init(|| shader.compile(device, reads, writes)).clone()
    }
}
