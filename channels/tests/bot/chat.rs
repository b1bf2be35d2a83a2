//! A second chat service, which lives in the simulator.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use everturn::http::{Http, Request};
use everturn::sim::World;
use everturn::{Cx, Error, ErrorCode, Result};
use everturn_channels::{
    Bot, Click, Event, Fault, Link, Message, Options, Outcome, Person, Place, Post, Service, Standing,
};
use futures::FutureExt;
use futures::future::LocalBoxFuture;

pub const CHANNEL: &str = "general";

struct Line {
    place: Place,
    user: String,
    post: Post,
    key: String,
}

#[derive(Clone)]
pub struct Chat {
    world: World,
    lines: Rc<RefCell<Vec<Line>>>,
    pub is_down: Rc<Cell<bool>>,
    /// How many more posts are made but not confirmed.
    pub lost_responses: Rc<Cell<u32>>,
    /// Anyone else is a member.
    pub standings: Rc<RefCell<BTreeMap<&'static str, Standing>>>,
    pub edited_at: Rc<RefCell<Vec<u64>>>,
}

pub fn place(thread: Option<&str>) -> Place {
    Place { channel: CHANNEL.into(), thread: thread.map(Into::into) }
}

impl Chat {
    /// Installs a bot, whose approver is `boss`.
    pub fn install(world: &World, options: Options) -> (Self, Bot) {
        let chat = Self {
            world: world.clone(),
            lines: Rc::default(),
            is_down: Rc::default(),
            lost_responses: Rc::default(),
            standings: Rc::default(),
            edited_at: Rc::default(),
        };
        let bot = Bot::new(chat.clone(), chat.clone(), Options { approvers: vec!["boss".into()], ..options });
        world.install(bot.extension("chat:general").unwrap());
        let (there, server) = (world.clone(), bot.clone());
        world.serve(async move |request| {
            let Some(id) = request.url.strip_prefix("object/") else { return Ok((200, String::new())) };
            let client = there.client(id);
            let reply =
                client.call(async |conversation| Ok(server.serve(id, conversation, &request.body).await));
            Ok((200, String::from_utf8(reply.await?)?))
        });
        (chat, bot)
    }

    /// Delivers the message twice, and returns its id.
    pub async fn say(&self, bot: &Bot, thread: Option<&str>, text: &str) -> String {
        self.say_as(bot, "alice", thread, text).await
    }

    pub async fn say_as(&self, bot: &Bot, user: &str, thread: Option<&str>, text: &str) -> String {
        let id = self.add(&place(thread), user, &Post::Text(text.into()), "");
        for _ in 0..2 {
            deliver(bot, Event::Message(self.message(id.parse().unwrap()).unwrap())).await;
        }
        id
    }

    /// Waits for a card in the thread, and presses its button.
    pub async fn approve(&self, bot: &Bot, thread: Option<&str>) {
        let card = || {
            self.posts(thread).into_iter().find_map(|(_, post)| match post {
                Post::Card(card) => Some(card),
                Post::Text(_) => None,
            })
        };
        self.world.until(|| card().is_some()).await;
        let (conversation, approval) = card().map(|card| (card.conversation, card.approval)).unwrap();
        let click =
            Click { place: place(thread), user: "boss".into(), conversation, approval, approved: true };
        deliver(bot, Event::Click(click)).await;
    }

    /// The bot's messages there, with their ids.
    pub fn posts(&self, thread: Option<&str>) -> Vec<(String, Post)> {
        let lines = self.lines.borrow();
        let own =
            lines.iter().enumerate().filter(|(_, line)| line.user == "bot" && line.place == place(thread));
        own.map(|(index, line)| (id_of(index), line.post.clone())).collect()
    }

    /// The same, as texts. A card is its state.
    pub fn said(&self, thread: Option<&str>) -> Vec<String> {
        let words = |(_, post)| match post {
            Post::Text(text) => text,
            Post::Card(card) => format!("{:?}", card.state),
        };
        self.posts(thread).into_iter().map(words).collect()
    }

    fn add(&self, place: &Place, user: &str, post: &Post, key: &str) -> String {
        let mut lines = self.lines.borrow_mut();
        lines.push(Line { place: place.clone(), user: user.into(), post: post.clone(), key: key.into() });
        id_of(lines.len() - 1)
    }

    fn message(&self, index: usize) -> Option<Message> {
        let lines = self.lines.borrow();
        let Line { place, user, post: Post::Text(text), .. } = &lines[index] else { return None };
        let (place, user, text) = (place.clone(), user.clone(), text.clone());
        Some(Message { place, id: id_of(index), user, text, is_direct: false, bot_user: None })
    }

    /// A crash can come on either side of the effect.
    async fn api<T>(&self, effect: impl FnOnce() -> T) -> Outcome<T> {
        let travel = async || self.world.send(Request::post_json("api", Vec::new())).await;
        travel().await?;
        if self.is_down.get() {
            return Err(Fault::Unsure("it is down".into()));
        }
        let value = effect();
        travel().await?;
        Ok(value)
    }
}

fn id_of(index: usize) -> String {
    format!("{index:05}")
}

async fn deliver(bot: &Bot, event: Event) {
    while let Err(error) = bot.accept(event.clone()).await {
        assert!(error.is_transient(), "{error}");
    }
}

impl Link for Chat {
    fn call(&self, conversation: String, message: Vec<u8>) -> LocalBoxFuture<'_, Result<Vec<u8>>> {
        let request = Request::post_json(format!("object/{conversation}"), message);
        async move { self.world.send(request).await?.read(usize::MAX).await }.boxed_local()
    }
}

#[async_trait(?Send)]
impl Service for Chat {
    fn name(&self) -> &'static str {
        "chat"
    }

    fn longest_text(&self) -> usize {
        100
    }

    fn edit_interval(&self) -> Duration {
        Duration::from_secs(3)
    }

    fn mention(&self, user: &str) -> String {
        format!("+{user}")
    }

    async fn own_user(&self, _: &Cx) -> Outcome<String> {
        self.api(|| "bot".into()).await
    }

    async fn user_name(&self, _: &Cx, user: &str) -> Outcome<String> {
        self.api(|| user.to_uppercase()).await
    }

    async fn person(&self, cx: &Cx, user: &str) -> Outcome<Person> {
        let name = self.user_name(cx, user).await?;
        Ok(Person { name, standing: self.standings.borrow().get(user).copied().unwrap_or(Standing::Member) })
    }

    async fn thread(&self, _: &Cx, _: &str, root: &str, before: &str) -> Outcome<Vec<Message>> {
        let belongs = |message: &Message| message.id == root || message.place == place(Some(root));
        self.api(|| {
            (0..before.parse().unwrap()).filter_map(|index| self.message(index)).filter(belongs).collect()
        })
        .await
    }

    async fn post(&self, _: &Cx, place: &Place, post: &Post, key: &str) -> Outcome<String> {
        let id = self.api(|| self.add(place, "bot", post, key)).await?;
        if self.lost_responses.replace(self.lost_responses.get().saturating_sub(1)) > 0 {
            return Err(Error::new(ErrorCode::Unavailable, "the response was lost").into());
        }
        Ok(id)
    }

    async fn find(&self, _: &Cx, place: &Place, key: &str, _: Option<&str>) -> Outcome<Option<String>> {
        let is_it = |line: &Line| line.key == key && line.place == *place;
        self.api(|| self.lines.borrow().iter().position(is_it).map(id_of)).await
    }

    async fn edit(&self, _: &Cx, _: &str, id: &str, post: &Post) -> Outcome<()> {
        self.edited_at.borrow_mut().push(self.world.now());
        self.api(|| self.lines.borrow_mut()[id.parse::<usize>().unwrap()].post = post.clone()).await
    }

    async fn whisper(&self, _: &Cx, _: &Place, _: &str, text: &str) -> Outcome<()> {
        self.api(|| self.world.note(text)).await
    }
}
