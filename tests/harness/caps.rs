//! `max_cost_usd`. The simulator itself checks, in every run, that a cap holds and nothing goes uncounted.

use crate::support::*;

async fn capped(world: &World, usd: f64) -> Client {
    let chat = shopper(world);
    chat.configure(|settings| settings.max_cost_usd = Some(usd)).await.unwrap();
    chat
}

fn billed(world: &World) -> f64 {
    world.asked().iter().map(|asked| asked.billed.cost_usd).sum()
}

#[test]
fn an_answer_is_cut_to_what_is_left_and_its_text_is_kept() {
    sim::check(async |world: World| {
        let chat = capped(&world, 0.001).await;
        world.script(|_| Response::text("long-winded ".repeat(100)));
        let answer = chat.ask("talk").await;
        assert_eq!((answer.status, answer.reason), (Progress::Unanswered, Some(ErrorCode::CostCap)));
        assert!(
            !world.is_calm() || answer.text.unwrap().starts_with("long-winded") && billed(&world) > 0.0006
        );
    });
}

#[test]
fn an_endless_tool_loop_ends_at_the_cap_for_good_until_it_is_raised() {
    sim::check(async |world: World| {
        let chat = capped(&world, 0.0006).await;
        world.script(
            |asked| if asked.input() == "go" { Response::call("lookup", &json!({})) } else { asked.obey() },
        );
        assert_eq!(chat.ask("go").await.reason, Some(ErrorCode::CostCap));
        let asked = world.asked().len();
        assert_eq!(
            (chat.ask(&words(100)).await.reason, world.asked().len()),
            (Some(ErrorCode::CostCap), asked)
        );
        chat.configure(|settings| settings.max_cost_usd = Some(1.0)).await.unwrap();
        assert_eq!(text(&chat.ask("hello").await), "Re: hello");
    });
}

#[test]
fn parallel_sub_agents_cannot_race_past_the_cap() {
    sim::check(async |world: World| {
        let chat = capped(&world, 0.005).await;
        world.install(delegation());
        let essay = format!("{} ", "x".repeat(199)).repeat(8);
        world.script(
            move |asked| if asked.input() == "write" { Response::text(&essay) } else { asked.obey() },
        );
        chat.ask(&delegate("write").repeat(4)).await;
        assert!(of_kind(&chat, EntryKind::ToolResult).iter().any(|result| result.text() == "CostCap"));
        assert!(!world.is_calm() || (0.004..=0.005).contains(&billed(&world)));
    });
}

#[test]
fn sub_agents_run_together_while_the_cap_is_far_off() {
    sim::run(async |world: World| {
        let chat = capped(&world, 1.0).await;
        world.install(delegation());
        chat.ask(&delegate("write").repeat(4)).await;
        let asked = world.asked();
        assert!(asked[1..5].iter().all(|request| Some(request.at) < asked[1].closed_at));
    });
}

#[test]
fn a_cap_on_an_unpriced_model_is_refused() {
    sim::run(async |world: World| {
        world.model("free", |info| info.price = None);
        let chat = capped(&world, 1.0).await;
        let refused = chat.configure(|settings| settings.model = Some("sim:free".into())).await;
        assert_eq!(refused.unwrap_err().code, ErrorCode::UnpricedModel);

        world.install(
            Extension::new("auto").virtual_model("virtual:auto", async |_, _| Ok("sim:free".into())),
        );
        chat.configure(|settings| settings.model = Some("virtual:auto".into())).await.unwrap();
        assert_eq!(
            (chat.ask("hello").await.reason, world.asked().len()),
            (Some(ErrorCode::UnpricedModel), 0)
        );
    });
}

#[test]
fn a_request_cut_by_a_crash_counts_even_if_stop_comes_before_the_recovery() {
    sim::check(async |world: World| {
        let chat = world.client("chat");
        let id = chat.send("hello").await;
        world.sleep(ms(150)).await;
        chat.crash();
        stop(&chat).await;
        chat.settled(&id).await;
        assert!(billed(&world) == 0.0 || chat.view().usage.cost_usd > 0.0);
    });
}
