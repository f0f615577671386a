//! Loading by name, from a stand-in for the hub that each test starts on the loopback interface.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::{fs, thread};

use anyhow::Result;
use tempfile::TempDir;

use crate::program::{gpt2, printed, refuses};
use crate::{name_of, tiny_folder};

/// Hands each connection to `answer`, and returns the server's URL.
fn serve(answer: impl Fn(TcpStream) -> Result<()> + Send + 'static) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}", listener.local_addr()?);
    // The client may hang up early, and it reports any failure that matters.
    thread::spawn(move || listener.incoming().flatten().for_each(|client| drop(answer(client))));
    Ok(url)
}

/// Answers as a hub whose only model is `tests/tiny`.
fn send_file(mut client: TcpStream, folder: &Path) -> Result<()> {
    let lines = BufReader::new(&client).lines().map_while(Result::ok);
    let request: String = lines.take_while(|line| !line.is_empty()).collect();
    let path = request.split(' ').nth(1).unwrap_or_default();
    let Some(name) = path.strip_prefix("/tests/tiny/resolve/main/") else {
        return Ok(client.write_all(b"HTTP/1.0 404 Not Found\r\n\r\n")?);
    };
    let body = fs::read(folder.join(name))?;
    let len = body.len();
    write!(client, "HTTP/1.0 200 OK\r\nX-Repo-Commit: 1\r\nETag: {name}\r\n")?;
    write!(client, "Content-Length: {len}\r\n\r\n")?;
    if request.starts_with("GET") {
        client.write_all(&body)?;
    }
    Ok(())
}

fn by_name(model: &str, endpoint: &str, home: &TempDir) -> Command {
    let mut command = gpt2(model, "a", 4);
    command.env("HF_ENDPOINT", endpoint).env("HF_HOME", home.path());
    command.env_remove("HF_HUB_CACHE").env_remove("HUGGINGFACE_HUB_CACHE").env_remove("HF_TOKEN");
    for proxy in ["all_proxy", "http_proxy", "https_proxy"] {
        command.env_remove(proxy).env_remove(proxy.to_uppercase());
    }
    command
}

#[test]
fn downloads_a_model_once_and_then_needs_no_network() -> Result<()> {
    let folder = tiny_folder(|_| {})?;
    let expected = printed(gpt2(&name_of(&folder), "a", 4))?;
    let files = folder.path().to_owned();
    let hub = serve(move |client| send_file(client, &files))?;
    // A server that hangs up during the handshake makes connecting fail, as a dead network does.
    let hangs_up = serve(|_| Ok(()))?.replace("http:", "https:");
    let home = tempfile::tempdir()?;

    refuses(by_name("tests/tiny", &hangs_up, &home), "HTTP request error")?;
    refuses(by_name("tests/unknown", &hub, &home), "not found")?;
    let first = by_name("tests/tiny", &hub, &home).output()?;
    let progress = String::from_utf8(first.stderr)?;
    assert!(progress.contains("downloading model.safetensors: 100% of "), "{progress}");
    assert_eq!(String::from_utf8(first.stdout)?, expected);
    assert!(home.path().join("hub/models--tests--tiny").is_dir());

    let second = by_name("tests/tiny", &hub, &home).output()?;
    assert!(second.status.success() && !String::from_utf8(second.stderr)?.contains("downloading"));
    assert_eq!(printed(by_name("tests/tiny", &hangs_up, &home))?, expected);
    Ok(())
}
