use std::fmt;
use std::str::FromStr;

/// A statistic that a table may have for each band.
///
/// ```
/// use swathflow_kernels::regions::Statistic;
///
/// assert_eq!("p2.5".parse(), Ok(Statistic::Percentile(2.5)));
/// assert_eq!(Statistic::Percentile(2.5).to_string(), "p2_5");
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Statistic {
    /// The mean.
    Mean,
    /// The population standard deviation.
    Std,
    /// The minimum.
    Min,
    /// The maximum.
    Max,
    /// The number of pixels with data.
    Count,
    /// The 50th percentile.
    Median,
    /// A percentile, from 0 to 100.
    Percentile(f64),
    /// The mean absolute difference between pixels that share an edge.
    Texture,
}

impl Statistic {
    /// The statistics that every table has.
    pub const USUAL: [Self; 4] = [Self::Mean, Self::Std, Self::Min, Self::Max];

    /// Returns the percentile that it is, if it is one.
    pub fn percent(self) -> Option<f64> {
        match self {
            Self::Median => Some(50.0),
            Self::Percentile(percent) => Some(percent),
            _ => None,
        }
    }
}

impl fmt::Display for Statistic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mean => f.write_str("mean"),
            Self::Std => f.write_str("std"),
            Self::Min => f.write_str("min"),
            Self::Max => f.write_str("max"),
            Self::Count => f.write_str("count"),
            Self::Median => f.write_str("median"),
            Self::Percentile(percent) => write!(f, "p{}", percent.to_string().replace('.', "_")),
            Self::Texture => f.write_str("texture"),
        }
    }
}

impl FromStr for Statistic {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().to_lowercase();
        let mut named = [Self::Count, Self::Median, Self::Texture].into_iter().chain(Self::USUAL);
        let percent =
            text.strip_prefix('p').and_then(|it| it.replace('_', ".").parse::<f64>().ok());
        let percent = percent.filter(|it| (0.0..=100.0).contains(it)).map(f64::abs);
        (named.find(|it| it.to_string() == text).or(percent.map(Self::Percentile)))
            .ok_or("expected median, a percentile from p0 to p100, count or texture")
    }
}

impl serde::Serialize for Statistic {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
