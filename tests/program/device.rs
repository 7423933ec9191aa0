//! `--device`. Mesa's lavapipe stands in for a GPU where there is none.

use crate::prelude::*;

/// Leaves Vulkan without a driver.
const NO_GPU: &str = "export VK_DRIVER_FILES=/nowhere VK_ICD_FILENAMES=/nowhere";

#[test]
#[cfg_attr(target_os = "macos", ignore = "Metal cannot be hidden")]
fn without_a_gpu_auto_takes_the_cpu_and_gpu_is_an_error() {
    let folder = Folder::with_stack("20x30", 8);
    let start = |line: &str| folder.start_after(NO_GPU, line);
    let before = folder.listing();
    for line in ["link stack -o out", "link stack -o out --dry-run", "interfere stack -o out -n 2"]
    {
        failed(start(&format!("{line} --device gpu")), 1, &["--device gpu", "auto or cpu"]);
    }
    assert_eq!(folder.listing(), before);

    let said = succeeded(start("link stack -o auto --device auto"));
    assert!(said.contains("link ran on cpu; "), "{said}");
    assert_eq!(folder.json("link stack -o cpu")["device"], "cpu");
    assert_eq!(folder.bits("auto"), folder.bits("cpu"));
    let tag = |name: &str| folder.tag(name, "SWATHFLOW_DEVICE");
    assert_eq!((tag("auto/shp_count.tif"), tag("cpu/shp_count.tif")), (Some("cpu".into()), None));
    folder.refuses("link stack -o auto", &["device", "--overwrite"]);
}

#[test]
fn a_command_without_a_kernel_for_the_gpu_says_so_and_is_the_same_result() {
    let folder = Folder::with_stack("20x30", 3);
    let said = folder.run("interfere stack -o out --device auto");
    assert!(said.contains("interfere ran on cpu; only SHPs"), "{said}");
    assert!(folder.run("interfere stack -o out").contains("up to date"));
}

#[cfg(all(feature = "gpu", target_os = "linux"))]
mod with_lavapipe {
    use super::*;

    const LAVAPIPE: &str =
        "export VK_DRIVER_FILES=$(ls /usr/share/vulkan/icd.d/lvp_icd*.json | head -1)
        export VK_ICD_FILENAMES=$VK_DRIVER_FILES";

    fn run(folder: &Folder, line: &str) -> Value {
        let output = folder.command(LAVAPIPE, &format!("{line} --json")).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr).matches("error").count();
        assert_eq!(errors, 0, "{output:?}");
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// Returns the share of the pixels, of all rasters in two folders, that differ by over a hundredth.
    fn share_apart(folder: &Folder, one: &str, other: &str) -> f64 {
        assert_eq!(folder.rasters_in(one), folder.rasters_in(other));
        let (mut apart, mut all) = (0, 0);
        for name in folder.rasters_in(one) {
            let [one, other] = [one, other].map(|it| folder.read_complex(&format!("{it}/{name}")));
            for (one, other) in one.iter().zip(&other) {
                let is_near = (one - other).norm() <= 0.01 * one.norm() + 1e-5;
                (apart, all) =
                    (apart + u32::from(!(is_near || one.is_nan() && other.is_nan())), all + 1);
            }
        }
        f64::from(apart) / f64::from(all)
    }

    #[test]
    fn each_kernel_agrees_with_the_cpu_and_does_not_depend_on_the_split() {
        let folder = Folder::with_stack("40x50", 9);
        folder.run("interfere stack -o pairs --nearest 1");
        for (command, split) in [
            ("shp stack", "--tile 16 -w 3"),
            ("filter stack --amplitude", "--tile 24"),
            ("link stack --stride 2x1", "--tile 16 -n 2"),
            ("unwrap pairs --method grow", "-n 2"),
        ] {
            folder.run(&format!("{command} -o cpu --overwrite"));
            let summary =
                run(&folder, &format!("{command} -o whole --device gpu --overwrite -w 1"));
            run(&folder, &format!("{command} -o split --device gpu --overwrite {split}"));
            assert_eq!(folder.bits("whole"), folder.bits("split"), "{command}");
            assert!(share_apart(&folder, "cpu", "whole") < 0.002, "{command}");

            let file = folder.open(&format!("split/{}", folder.rasters_in("split")[0]));
            let tag = |name: &str| file.metadata_item(name, "").unwrap();
            assert!(tag("SWATHFLOW_DEVICE").starts_with("llvmpipe"));
            assert_eq!(summary["device"], tag("SWATHFLOW_DEVICE"));
            assert!(tag("SWATHFLOW_PARAMETERS").contains(r#""device":"gpu""#));
        }
    }

    #[test]
    fn displacement_links_each_ministack_on_the_gpu() {
        let folder = Folder::with_stack("30x40", 9);
        let line = "displacement stack --ministack 6 --reference-pixel 3,3";
        folder.run(&format!("{line} -o cpu"));
        let summary = run(&folder, &format!("{line} -o gpu --device gpu"));
        assert!(summary["device_notes"][0].as_str().unwrap().starts_with("link ran on llvmpipe"));
        assert!(folder.tag("gpu/velocity.tif", "SWATHFLOW_DEVICE").is_some());
        assert!(share_apart(&folder, "cpu/timeseries", "gpu/timeseries") < 0.01);
        folder.refuses(&format!("{line} -o gpu"), &["device", "--overwrite"]);
    }

    #[test]
    fn what_a_gpu_cannot_do_is_refused_or_left_to_the_cpu() {
        let folder = Folder::with_stack("8x8", 65);
        for (options, refusal, reason) in [
            ("--ministack 65", "at most 64 dates together", "at most 64 dates together"),
            ("--memory 300M -w 1", "the GPU's driver", "--memory has no room"),
        ] {
            let line = format!("link stack -o out --overwrite {options} --device");
            failed(folder.start_after(LAVAPIPE, &format!("{line} gpu")), 1, &[refusal]);
            let summary = run(&folder, &format!("{line} auto"));
            assert!(summary["device_notes"][0].as_str().unwrap().contains(reason), "{summary}");
        }
    }

    #[test]
    fn each_process_chooses_for_itself() {
        let folder = Folder::with_stack("20x30", 8);
        let start = |device: &str| {
            folder.write_hosts(2);
            [(0, LAVAPIPE), (1, NO_GPU)].map(|(process, setup)| {
                let line =
                    format!("shp stack -o out -n 2 -p {process} -h hosts -w 1 --device {device}");
                folder.start_after(setup, &line)
            })
        };
        for process in start("gpu") {
            failed(process, 1, &["no Vulkan or Metal device"]);
        }
        let [said, _] = start("auto").map(succeeded);
        assert!(said.contains("cpu in process 0; the only adapter is in software"), "{said}");
        assert!(said.contains("cpu in process 1; no Vulkan or Metal device"), "{said}");
    }
}
