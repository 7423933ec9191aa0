//! Runs the package's own tests on the module and the program that Cargo has built.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::Path;
use std::process::Command;
use std::{env, fs};

#[test]
fn pytest_passes() {
    let python = || Command::new(env::var("SWATHFLOW_TEST_PYTHON").unwrap_or("python3".to_owned()));
    let (own, libraries) =
        (Path::new(env!("CARGO_MANIFEST_DIR")), env::current_exe().unwrap().with_file_name(""));
    let program = libraries.with_file_name("swathflow");
    let import = python().args(["-c", "import pytest, rioxarray"]).output();
    if !program.exists() || !import.is_ok_and(|output| output.status.success()) {
        let reason =
            "it needs the program, and a Python with tests/requirements.txt, as `make test` has";
        assert!(env::var_os("SWATHFLOW_TEST_NO_SKIP").is_none(), "{reason}");
        return eprintln!("skipped: {reason}");
    }
    let installed = tempfile::tempdir().unwrap();
    let package = installed.path().join("swathflow");
    fs::create_dir(&package).unwrap();
    for file in own.join("python/swathflow").read_dir().unwrap().map(Result::unwrap) {
        if file.path().extension().is_some_and(|it| it == "py") {
            fs::copy(file.path(), package.join(file.file_name())).unwrap();
        }
    }
    let module = libraries.join(format!("{DLL_PREFIX}swathflow_python{DLL_SUFFIX}"));
    fs::copy(module, package.join("_native.abi3.so")).unwrap();
    let status = python()
        .args(["-m", "pytest", "-q", "-p", "no:cacheprovider", "--doctest-modules"])
        .args([own.join("tests"), package])
        .env("PYTHONPATH", installed.path())
        .env("SWATHFLOW_PROGRAM", program)
        .status();
    assert!(status.unwrap().success());
}
