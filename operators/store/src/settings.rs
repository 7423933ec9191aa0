//! Named settings, as Amazon's tools and GDAL spell them.

/// The settings of a bucket, such as `AWS_ENDPOINT_URL` and `AWS_ACCESS_KEY_ID`.
pub struct Settings<'a>(Box<LookUp<'a>>);

type LookUp<'a> = dyn Fn(&str) -> Option<String> + 'a;

impl<'a> Settings<'a> {
    /// Takes each setting from `look_up`. An empty one counts as not set.
    pub fn new(look_up: impl Fn(&str) -> Option<String> + 'a) -> Self {
        Self(Box::new(look_up))
    }

    pub(crate) fn get(&self, name: &str) -> Option<String> {
        (self.0)(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    /// Returns the first of `names` that is set.
    pub(crate) fn first(&self, names: &[&str]) -> Option<String> {
        names.iter().find_map(|name| self.get(name))
    }

    /// Reads a switch by GDAL's rule.
    pub(crate) fn switch(&self, name: &str) -> Option<bool> {
        self.get(name).map(|value| !["no", "false", "off", "0"].contains(&&*value.to_lowercase()))
    }

    #[cfg(test)]
    pub(crate) fn of(pairs: &'a [(&str, &str)]) -> Self {
        Self::new(|name| pairs.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned()))
    }
}
