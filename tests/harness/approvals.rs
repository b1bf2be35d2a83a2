//! Calls that wait for a person.

use crate::support::*;

#[test]
fn an_approved_call_runs_once_with_the_arguments_shown() {
    sim::check(async |world: World| {
        let chat = shopper(&world);
        let id = chat.send(r#"call refund {"id": 7}"#).await;
        let asked = approval(&world, &chat).await;
        assert_eq!((&*asked.tool, &asked.arguments["id"]), ("refund", &json!(7)));
        world.sleep(3 * DAY).await;
        assert_eq!(chat.view().approvals, std::slice::from_ref(&asked));
        decide(&chat, &asked, true).await.unwrap();
        decide(&chat, &asked, true).await.unwrap();
        assert_eq!(decide(&chat, &asked, false).await.unwrap_err().code, ErrorCode::Conflict);
        let answer = chat.settled(&id).await;
        assert!(text(&answer) == "refund 7" || (!world.is_calm() && text(&answer).contains("interrupted")));
    });
}

#[test]
fn waiting_costs_nothing_however_often_the_object_restarts() {
    sim::run(async |world: World| {
        let chat = shopper(&world);
        let id = chat.send("call refund").await;
        let asked = approval(&world, &chat).await;
        let written = chat.rows().written;
        for _ in 0..12 {
            chat.crash();
            assert_eq!(chat.call(async |chat| chat.wait(&id).await).await.unwrap().status, Progress::Waiting);
        }
        assert_eq!((chat.view().status, chat.rows().written), (Status::Waiting, written));
        assert_eq!(chat.wake(), Wake::At(asked.expires_at.unwrap()));
        decide(&chat, &asked, true).await.unwrap();
        assert_eq!((text(&chat.settled(&id).await), world.count("refund 0")), ("refund 0", 1));
    });
}

#[test]
fn a_denial_gives_the_model_its_reason() {
    sim::check(async |world: World| {
        let chat = shopper(&world);
        let id = chat.send("call refund").await;
        let asked = approval(&world, &chat).await;
        let answer = Answer { reason: Some("Too late.".into()), ..Answer::default() };
        chat.call(async |chat| chat.decide(asked.id, &answer).await).await.unwrap();
        assert!(text(&chat.settled(&id).await).contains("Too late.") && world.notes().is_empty());
    });
}

#[test]
fn an_approval_that_nobody_answers_expires() {
    sim::check(async |world: World| {
        let chat = shopper(&world);
        let id = chat.send("call refund").await;
        let asked = approval(&world, &chat).await;
        assert!(text(&chat.settled(&id).await).contains("in time") && Some(world.now()) >= asked.expires_at);
        assert_eq!(decide(&chat, &asked, true).await.unwrap_err().code, ErrorCode::NotFound);
        assert!(world.notes().is_empty());
    });
}

#[test]
fn nobody_is_asked_about_arguments_that_do_not_fit() {
    sim::run(async |world: World| {
        assert!(
            text(&shopper(&world).ask(r#"call refund {"id": []}"#).await).contains("arguments are wrong")
        );
    });
}
