//! The manual says what the program does.

use crate::ordinary_scenes::bands_of;
use crate::prelude::*;

fn page(name: impl AsRef<Path>) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(name)).unwrap()
}

fn pages() -> Vec<PathBuf> {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs");
    let all = docs.read_dir().unwrap().map(|entry| entry.unwrap().path());
    all.filter(|path| path.extension().unwrap() == "md")
        .chain([docs.with_file_name("README.md")])
        .collect()
}

#[test]
fn the_tutorial_runs_as_it_stands() {
    let Some(python) = python_with("pandas, sklearn", "") else { return };
    let folder = Folder::new();
    let text = page("docs/tutorial.md");
    let script = String::from_iter(
        text.split("```sh\n").skip(1).map(|block| block.split_once("```").unwrap().0),
    );
    let programs = Path::new(env!("CARGO_BIN_EXE_swathflow")).parent().unwrap().display();
    let mut shell = Command::new("sh");
    let script = script.replace("python3 ", r#""$PYTHON" "#);
    shell.args(["-ec", &script]).env("PYTHON", python.get_program()).current_dir(folder.at(""));
    output_of(shell.env("PATH", format!("{programs}:/usr/bin:/bin")));
    let (scene, cover) = (bands_of(&folder, "scene.tif"), folder.read::<f32>("cover.tif"));
    let is_brightest = |((row, col), class): ((usize, usize), &f32)| {
        (0..3).all(|band| scene[[band, row, col]] <= scene[[*class as usize - 1, row, col]])
    };
    let right = cover.indexed_iter().filter(|it| is_brightest(*it)).count();
    assert!(right > cover.len() * 6 / 10, "{right} of {}", cover.len());
    folder.assert_same_bits("motion", "split");
    let fastest = folder.read::<f32>("motion/velocity.tif").fold(0.0, |least, it| it.min(least));
    assert!((-0.08..-0.035).contains(&fastest), "{fastest}");
    let fastest =
        folder.read::<f32>("sinking/velocity_up.tif").fold(0.0, |least, it| it.min(least));
    assert!((-0.125..-0.09).contains(&fastest), "{fastest}");
}

#[test]
fn every_option_that_it_names_has_a_man_page_and_a_completion() {
    let folder = Folder::new();
    folder.run("man-pages man");
    let man = String::from_iter(folder.listing().keys().skip(1).map(|name| page(folder.at(name))))
        .replace("\\-", "-");
    let script = folder.run("completions bash");
    let option = regex_lite::Regex::new(r"[` ](--[a-z][a-z-]+)").unwrap();
    // The other pages have cargo's, Slurm's and make's options too.
    let is_ours = |path: &PathBuf| {
        !["README", "clusters", "development", "embedding"]
            .iter()
            .any(|it| path.file_stem().unwrap() == *it)
    };
    let text = String::from_iter(pages().into_iter().filter(is_ours).map(page));
    let named = BTreeSet::from_iter(option.captures_iter(&text).map(|it| it[1].to_owned()));
    let unknown =
        Vec::from_iter(named.iter().filter(|it| !man.contains(*it) || !script.contains(*it)));
    assert!(named.len() > 70 && unknown.is_empty(), "{unknown:?}");
}

#[test]
fn its_links_lead_to_its_pages_and_headings() {
    let link = regex_lite::Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase();
        words.replace(|it: char| !it.is_alphanumeric() && !" -_".contains(it), "").replace(' ', "-")
    };
    for path in pages() {
        for found in link.captures_iter(&page(&path)) {
            let target =
                if found[1].is_empty() { path.clone() } else { path.with_file_name(&found[1]) };
            let has = |wanted: &str| {
                page(&target).lines().any(|it| it.starts_with('#') && anchor(it) == wanted)
            };
            assert!(target.exists(), "{}: {}", path.display(), &found[0]);
            assert!(
                found.get(2).is_none_or(|it| has(it.as_str())),
                "{}: {}",
                path.display(),
                &found[0]
            );
        }
    }
}
