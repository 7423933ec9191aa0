//! Doris: a folder for each date, with raw files and a `.res` file that has a section for each step.

use crate::prelude::*;

/// The resampled image with its TOPS ramp, beside which Doris 5 keeps a copy without the ramp.
const RERAMPED: &str = "slave_rsmp_reramped.raw";

pub(super) struct Doris;

impl Processor for Doris {
    fn slcs(&self, path: &Path, Search { folders, .. }: &Search) -> Claim<Slc> {
        match &*extension(path) {
            "res" => Ok(Some(Vec::from_iter(described_by(path, folders)?))),
            "raw" => {
                let results = results_beside(path, folders);
                let all = results.iter().filter_map(|res| described_by(res, folders).transpose());
                let mut own = all.collect::<Result<Vec<_>>>()?;
                own.retain(|slc| slc.address.path == parent(path).join(name(path)));
                Ok((!results.is_empty()).then_some(own))
            }
            _ => Ok(None),
        }
    }
}

fn results_beside(path: &Path, folders: &Folders) -> Vec<PathBuf> {
    folders.matching(&parent(path), |name| name.ends_with(".res"))
}

/// Parses the last section of `step`. The same keys stand in several sections, and a step may have
/// run twice.
fn section(text: &str, step: &str, path: &Path) -> Option<KeyValues> {
    let start = text.rsplit_once(&format!("*_Start_{step}"))?.1;
    Some(KeyValues::parse(start.split("* End_").next()?, path))
}

fn date(text: &str, path: &Path) -> Option<Date> {
    Date::from_stamp(section(text, "readfiles", path)?.text("First_pixel_azimuth_time")?)
}

fn described_by(res: &Path, folders: &Folders) -> Result<Option<Slc>> {
    let text = read_text(res)?;
    let resampled = section(&text, "resample", res);
    let Some(product) = section(&text, "readfiles", res) else { return Ok(None) };
    let Some(keys) = resampled.clone().or(section(&text, "crop", res)) else { return Ok(None) };
    // The path may be that of another host, or of a folder that has moved since.
    let stated = Path::new(keys.text("Data_output_file").unwrap_or_default());
    let (written, taken) = (name(stated), date(&text, res));
    let path = if resampled.is_some() {
        let needs_ramp = product.text("reramp").is_some() && written == "slave_rsmp.raw";
        let wanted = if needs_ramp { RERAMPED } else { &written };
        match folders.beside(res, RERAMPED).or_else(|| folders.beside(res, wanted)) {
            Some(path) => path,
            None => refuse!(res, "describes {wanted}, which is missing"),
        }
    } else {
        // Each folder has a copy of the reference's file, and its own date's crop may have the same name.
        let is_a_rival = |other: &PathBuf| {
            let text = read_text(other).unwrap_or_default();
            let crop = section(&text, "crop", other);
            let output = crop.as_ref().and_then(|it| it.text("Data_output_file"));
            date(&text, other) != taken && output.is_some_and(|it| name(it.as_ref()) == written)
        };
        let is_copy =
            lower_name(res) == "master.res" && results_beside(res, folders).iter().any(is_a_rival);
        let elsewhere = Some(parent(res).join(stated))
            .filter(|it| stated != Path::new(&written) && vsi::is_file(it));
        match folders.beside(res, &written).filter(|_| !is_copy).or(elsewhere) {
            Some(path) => path,
            None => return Ok(None),
        }
    };
    let (corner, layout) = window(&keys)?;
    let reference =
        folders.beside(res, "master.res").and_then(|it| date(&read_text(&it).ok()?, &it));
    let mut slc = Slc {
        wavelength: product.wavelength("Radar_wavelength"),
        baseline: resampled.as_ref().and_then(|_| baseline(res, folders)),
        polarisation: product.text("polarisation").map(str::to_uppercase),
        flattening: Some(Flattening::No),
        alignment: match resampled {
            Some(_) => Alignment::Resampled,
            None if reference.is_none() || reference == taken => Alignment::Original,
            None => Alignment::Unaligned,
        },
        corner: Some(corner),
        ..Slc::named("Doris", Address::raw(&path, layout, res))
    };
    slc.taken = taken.map(|date| Sourced::new(date, "First_pixel_azimuth_time", res));
    Ok(Some(slc))
}

/// Returns the first line and pixel in the reference's image, and the layout.
fn window(keys: &KeyValues) -> Result<([i64; 2], RawLayout)> {
    let span = |unit: &str| -> Result<(i64, i64)> {
        let first: i64 = keys.required(&format!("First_{unit}"))?;
        let last: i64 = keys.required(&format!("Last_{unit}"))?;
        Ok((first.clamp(-1 << 40, 1 << 40), last.saturating_sub(first).saturating_add(1)))
    };
    let ((top, rows), (left, cols)) = (span("line")?, span("pixel")?);
    let stored = match keys.text("Data_output_format") {
        Some("complex_real4") => num_complex::Complex32::TYPE,
        Some("complex_short") => SampleType::COMPLEX_I16,
        other => refuse!(
            keys.path,
            "has `{}` for Data_output_format, and not complex_real4 or complex_short",
            other.unwrap_or_default()
        ),
    };
    Ok(([top, left], RawLayout::new(checked_size(rows, cols, &keys.path)?, stored, false)))
}

/// Reads the perpendicular baseline from the pair's file beside `res`.
fn baseline(res: &Path, folders: &Folders) -> Option<Sourced<f64>> {
    results_beside(res, folders).iter().find_map(|pair| {
        let metres = section(&read_text(pair).ok()?, "coarse_orbits", pair)?.number("Bperp")?;
        Some(Sourced::new(metres, "Bperp", pair))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn takes_the_window_of_the_last_resampling(
            windows in proptest::array::uniform3((1..9000_i64, 1..9000_i64, 0..9000_i64)), between in "[^*]*",
        ) {
            let steps = ["resample", "resample", "crop"].into_iter().zip(windows);
            let text = String::from_iter(steps.map(|(step, (top, left, more))| format!(
                "{between}\n*_Start_{step}:\nData_output_format:\tcomplex_short\nFirst_line (w.r.t. x): {top}\nLast_line (w.r.t. x): {}\nFirst_pixel (w.r.t. x): {left}\nLast_pixel (w.r.t. x): {left}\n* End_{step}:_NORMAL\n",
                top + more
            )));
            let (corner, layout) = window(&section(&text, "resample", "x".as_ref()).unwrap()).unwrap();
            let (top, left, more) = windows[1];
            prop_assert_eq!((corner, layout.size.rows as i64, layout.size.cols), ([top, left], more + 1, 1));
        }
    }
}
