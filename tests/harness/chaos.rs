//! Random clients under random faults. All that is asserted is what the simulator checks of every run.

use everturn::sim::Plan;

use crate::support::*;

const IDS: [&str; 3] = ["a", "b", "c"];

fn input(random: &mut fastrand::Rng, last_seq: u64) -> Input {
    let call = |random: &mut fastrand::Rng| {
        let tool = random.choice(["lookup", "pay", "refund"]).unwrap();
        format!("call {tool} {{\"ms\": {}}}\n", random.u32(..3000))
    };
    let text = match random.u8(..6) {
        0 => "hello".to_owned(),
        1 => format!("long\n{}", "filler ".repeat(300)),
        2 => delegate(&call(random)) + &delegate("hello"),
        _ => (0..random.u8(1..4)).map(|_| call(random)).collect(),
    };
    Input {
        when_busy: random.choice([WhenBusy::FollowUp, WhenBusy::Steer, WhenBusy::Reject]).unwrap(),
        append_only: random.u8(..8) == 0,
        reset: random.u8(..12) == 0,
        rewind_to: (random.u8(..8) == 0).then(|| random.u64(..=last_seq)),
        budget: (random.u8(..4) == 0).then(|| "shared".to_owned()),
        ..Input::text(text)
    }
}

async fn act(world: &World, random: &mut fastrand::Rng) -> Result<()> {
    let chat = world.client(random.choice(IDS).unwrap());
    let view = chat.look().view(ConversationId::ROOT).ok();
    let last_seq = view.as_ref().map_or(0, |view| view.last_seq);
    let (yes, id) = (random.bool(), random.choice(IDS).unwrap());
    match random.u8(..24) {
        0..10 => chat.submit(input(random, last_seq)).await.map(drop),
        10..12 => chat.call(async |chat| chat.abort().await).await,
        12 => chat.call(async |chat| chat.set_paused(yes).await).await,
        13 => chat.call(async |chat| chat.compact(None).await).await,
        14..16 => chat.fork(id, yes.then(|| random.u64(..=last_seq)), Settings::default()).await.map(drop),
        16 => chat.delete().await,
        17 => chat.configure(|settings| settings.model = Some(format!("sim:{yes}"))).await,
        18 => chat.configure(|settings| settings.max_cost_usd = Some(0.003)).await,
        19 => match random.choice(chat.look().tasks()?) {
            Some(task) => chat.call(async |chat| chat.abort_task(task.id).await).await,
            None => Ok(()),
        },
        20 => {
            chat.crash();
            Ok(())
        }
        _ => match view.and_then(|view| random.choice(view.approvals)) {
            Some(approval) => decide(&chat, &approval, yes).await,
            None => Ok(()),
        },
    }
}

#[test]
fn the_promises_hold_whatever_clients_do() {
    for seed in 0..seeds(60) {
        Plan::Seed(seed).run(async |world: World| {
            let random = &mut fastrand::Rng::with_seed(!seed);
            let mut config = Config::default().extension(shop(&world)).extension(delegation());
            config.cache_warmings = 1;
            world.deploy(config);
            world.model("model", |info| {
                (info.context_window, info.cache_lifetime) = (Some(2000), Some(MINUTE))
            });
            world.script(|asked| asked.obey().thinking("Hm.").over(ms(1500)));
            for _ in 0..40 {
                if let Err(error) = act(&world, random).await {
                    use ErrorCode::{Busy, Conflict, Gone, Invalid, NotFound};
                    assert!(matches!(error.code, Busy | Conflict | Gone | Invalid | NotFound), "{error:?}");
                }
                world.sleep(ms(random.choice([0, 0, 10, 300, 1500, 70_000]).unwrap())).await;
            }
        });
    }
}
