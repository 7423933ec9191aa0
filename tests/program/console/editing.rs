//! The console's editor, files and runs: that no work is lost, and that what they say is so.

use super::*;

const TWO_STEPS: &str = "\
[[step]]
name = 'labels'
command = 'segment'
inputs = ['scene.tif']
output = 'labels.tif'

# one row each
[[step]]
name = 'table'
after = ['labels']
command = 'features'
inputs = ['labels.tif', 'scene.tif']
output = 'table.csv'
";

impl Console {
    /// Returns the check of `text` after one edit of a step's dotted `keys`.
    fn edit(&self, text: &str, step: usize, keys: &str, value: Value) -> Value {
        let edit = json!({ "step": step, "keys": Vec::from_iter(keys.split_terminator('.')), "value": value });
        self.json(
            "POST workflow/check",
            json!({ "path": "w.toml", "text": text, "edits": [edit] }).to_string(),
        )
    }

    fn latest_run(&self, path: &str) -> Value {
        let id = self.json("GET runs", "")[0]["id"].clone();
        self.json(&format!("GET run?path={path}&id={}", id.as_str().unwrap()), "")
    }
}

fn for_each_text(words: &str) -> String {
    format!(
        "[[step]]\nname = 'copy'\nfor-each = {{ file = 'in/*.txt' }}\nprogram = [{words}]\noutput = 'copies/{{name}}.txt'\n"
    )
}

#[test]
fn in_chromium_no_click_or_value_is_lost_over_a_slow_link() {
    let folder = with_served();
    folder.run("simulate scene -o served/scene.tif --size 100x120");
    folder.run("simulate stack -o stack --size 16x16 --dates 3");
    let first = &folder.rasters_in("stack")[0];
    folder.put("served/broken/20200101.tif", folder.bytes(&format!("stack/{first}")));
    folder.put("served/w.toml", TWO_STEPS);
    ["a", "b", "c", "d", "e"]
        .iter()
        .for_each(|name| folder.put(&format!("served/in/{name}.txt"), name));
    folder.put("served/copies/c.txt", "someone's own");
    folder.put("served/five.toml", for_each_text("'cat', '{input}'"));
    folder.put("served/slow.toml", program("wait", "'sleep', '600'"));
    Console::start(&folder, "served --allow cat --allow sleep").browse(&folder, "edit.js");
}

#[test]
fn no_edit_takes_a_comment_with_it() {
    let folder = with_served();
    let console = Console::start(&folder, "served");
    let text = "\
# 1
[[step]] # 2
name = 'a#b'
command = 'link'
# 3
inputs = [ # 4
  'x', # 5
  'y', # 6
] # 7
output = 'out'
options = { # 8
  window = '9x9', # 9
  # 10
  stride = 2 # 11
} # 12

[[step]]
name = 'b'
[step.options] # 13
# 14
looks = 2 # 15
";
    for (step, keys, value) in [
        (0, "", Value::Null),
        (1, "", Value::Null),
        (0, "inputs", Value::Null),
        (0, "inputs", json!(["z"])),
        (0, "options.window", Value::Null),
        (0, "options.stride", Value::Null),
        (0, "options.stride", json!(3)),
        (0, "options.ministack", json!(8)),
        (1, "options.looks", Value::Null),
    ] {
        let checked = console.edit(text, step, keys, value.clone());
        let after = checked["text"].as_str().unwrap();
        assert!(
            (1..=15).all(|number| after.matches(&format!("# {number}\n")).count() == 1),
            "{keys}: {after}"
        );
        let steps = &checked["document"]["step"];
        match keys {
            "" => assert_eq!(steps.as_array().unwrap().len(), 1),
            _ => assert_eq!(
                *keys.split('.').fold(&steps[step], |inner, key| &inner[key]),
                value,
                "{after}"
            ),
        }
    }
    let added = console.edit(text, 0, "options.ministack", json!(8));
    assert!(
        added["text"].as_str().unwrap().contains("stride = 2, # 11\n  ministack = 8,\n} # 12"),
        "{added}"
    );
}

#[test]
fn later_steps_follow_a_new_output_or_name() {
    let folder = with_served();
    let console = Console::start(&folder, "served");
    let second = |text: &str, keys, value: &str| {
        console.edit(text, 0, keys, value.into())["document"]["step"][1].clone()
    };
    assert_eq!(second(TWO_STEPS, "output", "new.tif")["inputs"], json!(["new.tif", "scene.tif"]));
    assert_eq!(second(TWO_STEPS, "name", "first")["after"], json!(["first"]));
    let within = "[[step]]\noutput = 'points/'\n[[step]]\ncommand = 'export'\ninputs = ['./points/geo', 'points2']\n\
        for-each = { file = 'points/*.tif' }\noptions = { to = 'points' }";
    let step = second(within, "output", "motion");
    assert_eq!(
        [&step["inputs"], &step["for-each"]["file"], &step["options"]["to"]],
        [&json!(["motion/geo", "points2"]), &json!("motion/*.tif"), &json!("points")]
    );

    let with_table = TWO_STEPS
        .replacen("\n\n", "\noptions = { mean = 'mean.tif' }\n", 1)
        .replace(", 'scene.tif'", ", 'mean.tif'");
    assert_eq!(
        second(&with_table, "options.mean", "m.tif")["inputs"],
        json!(["labels.tif", "m.tif"])
    );
    assert_eq!(
        console.edit(TWO_STEPS, 0, "", Value::Null)["document"]["step"][0].get("after"),
        None
    );
    let edits = json!([{ "step": 0, "keys": ["output"], "value": "./scene.tif" }]);
    let draft = json!({ "path": "w.toml", "text": TWO_STEPS, "edits": edits });
    console.refuses("POST workflow/check", draft.to_string(), 400, "is an input");

    // Typed into the text, it is left as it is, and doubted.
    ["scene.tif", "labels.tif"].iter().for_each(|name| folder.put(&format!("served/{name}"), ""));
    let typed = TWO_STEPS.replace("output = 'labels.tif'", "output = 'new.tif'");
    let doubts = console.edit(&typed, 1, "output", "t.csv".into())["doubts"].clone();
    assert_eq!(
        doubts[0]["message"],
        "table comes after labels, but reads labels.tif, which no step writes"
    );
}

#[test]
fn a_fault_is_marked_at_its_own_field_or_found_before_the_run() {
    let folder = with_served();
    let console = Console::start(&folder, "served --allow cat");
    let (paint, tiles) = (
        TWO_STEPS.replace("features", "paint"),
        program("a", "'cat'") + "for-each = { tile = 32 }",
    );
    for (text, step, keys, value, marked) in [
        (TWO_STEPS, 0, "output", Value::Null, json!(["output"])),
        (TWO_STEPS, 0, "inputs", Value::Null, json!(["inputs"])),
        (TWO_STEPS, 0, "options.simplify", json!(2), json!(["options", "polygons"])),
        (&paint, 1, "name", json!("map"), json!(["options", "column"])),
        (&tiles, 0, "for-each.halo", json!(99_999), json!(["for-each", "halo"])),
        (&tiles, 0, "for-each.halo", json!(8), json!(["output-type"])),
    ] {
        let fault = console.edit(text, step, keys, value)["fault"].clone();
        assert_eq!((&fault["step"], &fault["keys"]), (&json!(step), &marked), "{fault}");
    }
    folder.put("served/scene.tif", "no raster");
    folder.put("served/w.toml", TWO_STEPS);
    let refusal = console.json("GET workflow/plan?path=w.toml", "")["refusal"].to_string();
    assert!(refusal.contains("labels: cannot open scene.tif"), "{refusal}");
}

#[test]
fn a_schedule_waits_for_a_new_folder_that_is_not_there_yet() {
    let folder = with_served();
    folder.create_dir("served/old");
    let console = Console::start(&folder, "served --allow echo");
    let save = |watched: &str| {
        let text = format!(
            "trigger = {{ files = '{watched}', interval = 0.1 }}\n{}",
            program("a", "'echo'")
        );
        console.json("PUT file?path=w.toml&replace=true", text)
    };
    save("old");
    console.json("POST workflow/schedule?path=w.toml", "");
    save("new");
    std::thread::sleep(std::time::Duration::from_millis(500));
    folder.put("served/new/arrival", "");
    wait_until(|| console.json("GET runs", "")[0]["state"] == "done");
    assert_eq!(console.json("GET workflows", "")[0]["waits_for"], "new files in new");
}

#[test]
fn a_cancelled_program_step_keeps_its_finished_files() {
    for processes in [1, 2] {
        let folder = with_served();
        ["a", "b", "c"].iter().for_each(|name| folder.put(&format!("served/in/{name}.txt"), name));
        let script = "echo {name} >>ran; test {name} != c || test -e go || sleep 600";
        folder.put("served/w.toml", for_each_text(&format!("'sh', '-c', '{script}'")));
        let console = Console::start(&folder, "served");
        let running = folder.start(&format!("run served/w.toml -w 1 -n {processes}"));
        wait_until(|| folder.has("served/copies/b.txt") && folder.text("served/ran").contains('c'));
        wait_until(|| {
            console.latest_run("w.toml").to_string().matches("task_finished").count() == 2
        });
        let run = console.latest_run("w.toml");
        assert_eq!(run["events"][0]["hosts"].as_array().unwrap().len(), processes);
        console
            .json(&format!("POST run/cancel?path=w.toml&id={}", run["id"].as_str().unwrap()), "");
        assert!(!running.wait_with_output().unwrap().status.success());
        folder.put("served/go", "");
        folder.put("served/ran", "");
        folder.run("run served/w.toml");
        assert_eq!(folder.text("served/ran"), "c\n");
    }
}

#[test]
fn a_run_counts_its_stages_and_links_each_output_however_it_is_typed() {
    let folder = with_served();
    let text = "\
        [[step]]\nname = 'a'\ncommand = 'simulate stack'\noutput = '../stack/'\noptions = { size = '32x32', dates = 8 }\n\
        [[step]]\nname = 'b'\ncommand = 'displacement'\ninputs = ['../stack']\noutput = './motion/'\n";
    folder.put("served/jobs/w.toml", text);
    let console = Console::start(&folder, "served");
    let outputs = json!([
        { "step": "a", "path": "stack", "folder": true },
        { "step": "b", "path": "jobs/motion", "folder": true },
        { "step": "b", "path": "jobs/motion/velocity.tif", "folder": false },
    ]);
    for stages in [vec![1, 2, 3, 4], vec![]] {
        folder.run("run served/jobs/w.toml");
        let run = console.latest_run("jobs/w.toml");
        let events = run["events"].as_array().unwrap();
        let mut seen = Vec::from_iter(
            events
                .iter()
                .filter(|it| it["position"][1] == 4)
                .flat_map(|it| it["position"][0].as_u64()),
        );
        seen.dedup();
        assert_eq!((&run["outputs"], seen), (&outputs, stages));
    }
}

#[test]
fn a_raster_is_renamed_and_moved_with_its_headers() {
    let folder = with_served();
    folder.run("simulate scene -o served/a.img --format ENVI --size 40x50");
    folder.run("simulate scene -o served/a.tif --size 40x50");
    folder.put("served/a.txt", "notes");
    folder.put("served/taken.hdr", "another's");
    let console = Console::start(&folder, "served");
    console.refuses("POST rename?path=a.img&to=taken.img", "", 409, "taken.hdr");
    console.json("POST rename?path=a.tif&to=c.tif", "");
    console.json("POST rename?path=a.img&to=sub/b.img", "");
    assert_eq!(console.json("GET raster?path=sub/b.img", "")["cols"], 50);
    let left = folder.paths_in("served/a").into_iter().filter(|it| !it.contains(".truth."));
    assert_eq!(Vec::from_iter(left), ["served/a.txt"]);
    assert!(folder.has("served/a.truth.hdr"));
    console.refuses("POST rename?path=sub&to=sub/inner/sub", "", 400, "into itself");
}
