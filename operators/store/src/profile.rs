//! The profiles in `~/.aws/config` and `~/.aws/credentials`.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::PathBuf;

use crate::fault::{Fault, Result};
use crate::settings::Settings;

/// The keys and values of one profile.
pub(crate) type Profile = BTreeMap<String, String>;

/// Reads every profile, by name.
pub(crate) fn read_profiles(settings: &Settings) -> Result<BTreeMap<String, Profile>> {
    let home = settings.get("HOME").map(PathBuf::from);
    let mut profiles = BTreeMap::new();
    for (variables, name) in [
        (&["AWS_CONFIG_FILE"][..], "config"),
        (&["CPL_AWS_CREDENTIALS_FILE", "AWS_SHARED_CREDENTIALS_FILE"], "credentials"),
    ] {
        let usual = home.as_ref().map(|home| home.join(".aws").join(name));
        let Some(path) = settings.first(variables).map(PathBuf::from).or(usual) else { continue };
        match std::fs::read(&path) {
            Ok(bytes) => add_profiles(&String::from_utf8_lossy(&bytes), &mut profiles),
            Err(cause)
                if [ErrorKind::NotFound, ErrorKind::NotADirectory].contains(&cause.kind()) => {}
            Err(cause) => {
                return Err(Fault::Permanent(format!("{} is unreadable: {cause}", path.display())));
            }
        }
    }
    Ok(profiles)
}

fn add_profiles(text: &str, profiles: &mut BTreeMap<String, Profile>) {
    let mut section = None;
    for line in text.lines().map(str::trim) {
        if let Some((name, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            let name = name.strip_prefix("profile ").unwrap_or(name).trim();
            section = Some(profiles.entry(name.to_owned()).or_default());
        } else if let Some(((key, value), profile)) = line.split_once('=').zip(section.as_mut()) {
            // A comment becomes a key that nothing asks for.
            profile.insert(key.trim().to_lowercase(), value.trim().to_owned());
        }
    }
}
