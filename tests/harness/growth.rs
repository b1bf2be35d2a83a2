//! A change costs what changed, however much there is already.

use everturn::storage::Write;

use crate::support::*;

fn stored_bytes(chat: &Client, prefix: &str) -> usize {
    let size = |write| match write {
        Write::Put { key, value } if key.starts_with(prefix) => value.len(),
        _ => 0,
    };
    chat.storage().to_writes().into_iter().map(size).sum()
}

#[test]
fn events_grow_with_the_number_of_approvals_and_not_its_square() {
    sim::run(async |world: World| {
        let chat = shopper(&world);
        world.model("model", |info| info.max_output_tokens = Some(100_000));
        let call = format!("call refund {}\n", json!({ "why": "x".repeat(1000) }));
        let id = chat.send(&call.repeat(120)).await;
        world
            .until(|| {
                chat.events().iter().filter(|event| event["type"] == "approval_requested").count() == 120
            })
            .await;
        for approval in chat.view().approvals {
            decide(&chat, &approval, true).await.unwrap();
        }
        chat.settled(&id).await;

        let events = chat.events();
        let of_type = |name: &'static str| events.iter().filter(move |event| event["type"] == name);
        let opened: Vec<_> = of_type("approval_requested").map(|event| &event["approval"]["id"]).collect();
        assert_eq!(opened, of_type("approval_closed").map(|event| &event["id"]).collect::<Vec<_>>());
        // A client that reads only these still gets to see each.
        let shown: String = of_type("status").map(ToString::to_string).collect();
        assert!(opened.iter().all(|id| shown.contains(id.as_str().unwrap())));
        assert!(shown.len() < 120 * 5000, "{}", shown.len());
    });
}

#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
struct Notes {
    version: u32,
    lines: Vec<String>,
}

impl Document for Notes {
    const NAME: &str = "notes";
}

/// Returns the entry that the version is filed under.
async fn store(chat: &Client, notes: &Notes) -> u64 {
    let change = |tx: &mut everturn::Tx<'_>| {
        tx.update(|stored: &mut Notes| stored.clone_from(notes))?;
        tx.record("test.edit", &())
    };
    chat.commit(change).await.unwrap()
}

#[test]
fn a_documents_versions_take_about_what_changed() {
    sim::run(async |world: World| {
        let chat = world.client("chat");
        let mut notes = Notes { version: 0, lines: (0..5000).map(|n| format!("This is line {n}")).collect() };
        for version in 0..100 {
            notes.version = version;
            notes.lines.push(format!("Line {version} of the new ones"));
            store(&chat, &notes).await;
        }
        let whole = json!(notes).to_string().len();
        assert!(stored_bytes(&chat, "d/") < 4 * whole, "{}", stored_bytes(&chat, "d/") / whole);
    });
}

#[test]
fn any_edits_of_a_document_read_back_in_forks_and_exports() {
    for seed in 0..seeds(10) {
        sim::run(async |world: World| {
            let (random, chat) = (&mut fastrand::Rng::with_seed(seed), world.client("chat"));
            let line = |random: &mut fastrand::Rng| -> String {
                (0..random.usize(..60))
                    .map(|_| random.choice(['a', 'é', 'è', '😀', '😁', '"', '\n']).unwrap())
                    .collect()
            };
            let mut notes = Notes { version: 0, lines: (0..100).map(|_| line(random)).collect() };
            let mut versions = Vec::new();
            for _ in 0..30 {
                for _ in 0..random.usize(1..4) {
                    let (place, other) =
                        (random.usize(..notes.lines.len()), random.usize(..notes.lines.len()));
                    match random.u8(..4) {
                        0 => drop(notes.lines.remove(place)),
                        1 => notes.lines.insert(place, line(random)),
                        2 => notes.lines.swap(place, other),
                        _ => notes.version += 1,
                    }
                }
                versions.push((store(&chat, &notes).await, notes.clone()));
                assert_eq!(chat.look().document::<Notes>().unwrap(), notes);
            }
            let (fork, copy) =
                (chat.fork("fork", None, Settings::default()).await.unwrap(), world.client("copy"));
            chat.delete().await.unwrap();
            let mut page = Some(fork.look().export(None).await.unwrap());
            let mut file = Vec::new();
            while let Some(this) = page.take() {
                file.extend(this.lines);
                if let Some(next) = this.next {
                    page = Some(fork.look().export(Some(&next)).await.unwrap());
                }
            }
            copy.call(async |copy| copy.import(None, &file, true).await).await.unwrap();
            for (source, name) in [(&fork, "fork"), (&copy, "copy")] {
                for (at, notes) in versions.iter().step_by(4) {
                    let old =
                        source.fork(&format!("{name} {at}"), Some(*at), Settings::default()).await.unwrap();
                    assert_eq!(&old.look().document::<Notes>().unwrap(), notes, "seed {seed}");
                }
            }
        });
    }
}

#[test]
fn files_do_not_slow_the_first_turn_after_waking() {
    sim::run(async |world: World| {
        let mut read = Vec::new();
        for count in [100, 2000] {
            let chat = world.client(&count.to_string());
            for word in ["before", "between"] {
                chat.ask(word).await;
                let upload = |tx: &mut everturn::Tx<'_>| {
                    (0..count)
                        .try_for_each(|n| tx.set_file(&format!("/{word}/{n}"), Some(vec![1]), "uploaded"))
                };
                chat.commit(upload).await.unwrap();
            }
            chat.crash();
            let before = chat.rows().read;
            chat.ask("after").await;
            read.push(chat.rows().read - before);
            assert_eq!(last_asked(&world).text(), "before\nRe: before\nbetween\nRe: between\nafter");
        }
        assert_eq!(read[0], read[1]);
    });
}

#[test]
fn a_childs_value_goes_with_its_owner() {
    sim::check(async |world: World| {
        let chat = world.client("chat");
        world.install(delegation());
        assert_eq!(text(&chat.ask(&delegate("hello")).await), "Re: hello");
        assert_eq!(stored_bytes(&chat, "o/"), 0);
    });
}

#[derive(Clone, Serialize, Deserialize)]
struct Failing;

impl Task for Failing {
    const NAME: &str = "test.failing";
    type Output = ();

    async fn run(self, _: Cx) -> Result<Next<Self>> {
        Err(Error::failed("it failed"))
    }
}

#[test]
fn other_outcomes_go_after_a_month_and_do_not_then_pass_for_successes() {
    sim::run(async |world: World| {
        world.install(Extension::new("failing").task::<Failing>());
        let chat = world.client("chat");
        let first = spawn(&chat, Failing).await;
        let mut sizes = Vec::new();
        for _ in 0..8 {
            world.sleep(8 * DAY).await;
            outcome(&world, &chat, spawn(&chat, Failing).await).await.unwrap_err();
            sizes.push(stored_bytes(&chat, "o/"));
        }
        assert!(sizes[0] < sizes[2] && sizes[2..].iter().all(|size| *size == sizes[2]), "{sizes:?}");
        assert_eq!(chat.look().outcome(first).unwrap_err().code, ErrorCode::NotFound);
    });
}

#[test]
fn a_fork_stores_no_copy_of_a_large_context() {
    sim::run(async |world: World| {
        world.script(|_| Response::text("Noted"));
        let chat = world.client("chat");
        chat.ask(&"x".repeat(300_000)).await;
        let fork = chat.fork("fork", None, Settings::default()).await.unwrap();
        for _ in 0..2 {
            fork.ask("More").await;
            assert!(last_asked(&world).text().len() > 300_000 && stored_bytes(&fork, "") < 2000);
            fork.crash();
        }
    });
}
