//! `cuvise new`. `cargo xtask rust` builds and runs what it makes.

use std::fs;
use std::path::Path;
use std::process::Command;

/// The manifest of the project that it has made in `folder`, or else its error.
fn new(folder: &Path, arguments: &[&str]) -> Result<String, String> {
    let mut cuvise = Command::new(env!("CARGO_BIN_EXE_cuvise"));
    let output = cuvise.current_dir(folder).arg("new").args(arguments).output().unwrap();
    match output.status.success() {
        true => Ok(fs::read_to_string(folder.join(arguments[0]).join("Cargo.toml")).unwrap()),
        false => Err(String::from_utf8(output.stderr).unwrap()),
    }
}

#[test]
fn project_is_named_after_its_folder_and_has_its_kernel_compiled() {
    let folder = tempfile::tempdir().unwrap();
    let rust = ["my projects/NAME", "--from", "https://example.com/NAME.git"];
    let manifest = new(folder.path(), &rust).unwrap();
    assert!(manifest.contains("name = \"NAME\"\n"), "{manifest}");
    assert!(manifest.contains("cuvise = { git = \"https://example.com/NAME.git\" }"), "{manifest}");
    assert!(new(folder.path(), &["in-cuda/", "--cuda"]).unwrap().contains("name = \"in-cuda\"\n"));
    for ptx in ["my projects/NAME/kernels/kernels.ptx", "in-cuda/kernels/saxpy.ptx"] {
        assert!(fs::read_to_string(folder.path().join(ptx)).unwrap().contains(".entry saxpy("));
    }
}

#[test]
fn origin_stays_text_in_the_manifest() {
    let folder = tempfile::tempdir().unwrap();
    let manifest = new(folder.path(), &["a", "--from", "file:///x\"\n[patch]"]).unwrap();
    assert!(manifest.contains(r#"{ git = "file:///x\"\n[patch]" }"#), "{manifest}");
    let manifest = new(folder.path(), &["b", "--from", "git@example.com:team/cuvise"]).unwrap();
    assert!(manifest.contains("\"ssh://git@example.com/team/cuvise\""), "{manifest}");
}

#[test]
fn bad_name_or_origin_makes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    for (arguments, cause) in [
        (&["1st"][..], "cannot name a program"),
        (&["two words"], "cannot name a program"),
        (&["."], "cannot name a program"),
        (&["kernels"], "is taken"),
        (&["cuvise_sim"], "is taken"),
        (&["demo", "--from", "."], "is not a checkout"),
    ] {
        let error = new(folder.path(), arguments).unwrap_err();
        assert!(error.contains(cause) && error.contains("fix:"), "{error}");
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn only_an_empty_folder_is_filled() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("demo")).unwrap();
    new(folder.path(), &["demo"]).unwrap();
    let main = folder.path().join("demo/src/main.rs");
    fs::write(&main, "mine").unwrap();
    assert!(new(folder.path(), &["demo"]).unwrap_err().contains("is there already"));
    assert_eq!(fs::read_to_string(main).unwrap(), "mine");
}
