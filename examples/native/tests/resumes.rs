//! The example, as a user runs it.

use std::io::Read;
use std::process::{Command, Stdio};

#[test]
fn an_answer_that_was_killed_is_finished_by_the_next_run() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("chat.jsonl");
    let example = || {
        let mut command = Command::new(env!("CARGO_BIN_EXE_everturn-example-native"));
        command.arg(&file).env_remove("MODEL_URL");
        command
    };

    let mut first = example().arg("What time is it?").stdout(Stdio::piped()).spawn().unwrap();
    first.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    first.kill().unwrap();
    first.wait().unwrap();

    let second = String::from_utf8(example().output().unwrap().stdout).unwrap();
    assert!(second.contains("The tool answered"), "{second}");
    assert_eq!(example().output().unwrap().stdout, b"");
}
