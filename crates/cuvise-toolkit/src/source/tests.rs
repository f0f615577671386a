use super::*;

fn read(program: &Program) -> Source {
    Source::read(program).unwrap()
}

#[test]
fn headers_are_read_once_however_they_are_reached() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    fs::create_dir(folder.path().join("sub")).unwrap();
    write("main.cu", "#include \"a.h\"\n  #  include <b.h>\n#include \"cuda_fp16.h\"\n");
    write("a.h", "#include \"sub/b.h\"\n");
    write("sub/b.h", "/* back */ #include \"../a.h\"\n");
    let root = spell(folder.path());
    let source =
        read(&Program::file(folder.path().join("main.cu")).options(["-I", &format!("{root}/sub")]));
    assert_eq!(
        source.text,
        format!(
            "#include \"{root}/a.h\"\n  #  include \"{root}/sub/b.h\"\n#include <cuda_fp16.h>\n"
        )
    );
    assert_eq!(
        source.headers[&format!("{root}/sub/b.h")],
        format!("/* back */ #include \"{root}/a.h\"\n")
    );
    assert!(source.headers.len() == 2 && source.is_complete);
}

#[test]
fn working_directory_is_not_searched() {
    assert!(Path::new("Cargo.toml").exists());
    assert_eq!(read(&Program::new("#include \"Cargo.toml\"")).text, "#include <Cargo.toml>");
}

#[test]
fn header_in_memory_finds_its_sibling() {
    let program = Program::new("#include <lib/a.h>")
        .header("lib/a.h", "#include \"b.h\"")
        .header("lib/b.h", "");
    assert_eq!(read(&program).headers["lib/a.h"], "#include \"lib/b.h\"");
}

#[test]
fn program_that_may_read_unseen_files_is_not_complete() {
    for text in [
        "#include NAME",
        "#include \\\n\"a.h\"",
        "#include_next <a.h>",
        "#if __has_include(NAME)",
        "#include \"a",
    ] {
        assert!(!read(&Program::new(text)).is_complete, "{text}");
    }
    assert!(!read(&Program::new("").option("--pre-include=a.h")).is_complete);
    for text in
        ["// include NAME", "int included;", "#ifdef __has_include", "#include <include/include>"]
    {
        assert!(read(&Program::new(text)).is_complete, "{text}");
    }
}

#[test]
fn source_reads_the_same_however_it_was_saved() {
    let clean = "// café\nint a;\n";
    let utf16: Vec<_> =
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let saved = [
        utf16,
        format!("\u{feff}{clean}\0").into(),
        clean.replace('\n', "\r\n").into(),
        b"// caf\xe9\rint a;\r".into(),
    ];
    for bytes in saved {
        assert_eq!(read(&Program::new(bytes)).text, clean);
    }
    let error = Source::read(&Program::new("int a;\n\0int b;")).err().unwrap();
    assert!(error.cause().contains("line 2 has a NUL"), "{error}");
}
