//! Which tools a conversation has, and which of them its model is shown.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::{Extension, Tool};
use crate::model::ToolSpec;
use crate::{Cx, Document, Result, Settings, Tx};

/// Who is told of a tool.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exposure {
    /// The model, in every request.
    #[default]
    Direct,
    /// The model, once it has been [revealed](Tx::reveal_tools), as a search for it does.
    Deferred,
    /// Only scripts. The model cannot call it.
    ScriptsOnly,
    /// The model, while some other tool is deferred. It is for the tool that searches them.
    #[serde(skip)]
    Finder,
}

/// OpenAI's chat completions refuse a request with more.
const MOST_SHOWN: usize = 128;
/// Where other tools leave no room, the model takes more, and is still shown what one search can find.
const LEAST_REVEALED: usize = 20;

/// The deferred tools that the model has found, the latest last.
#[derive(Default, Serialize, Deserialize)]
struct Revealed(Vec<String>);

impl Document for Revealed {
    const NAME: &str = "everturn.revealed_tools";
}

/// The extensions and tools that one conversation uses.
pub struct Selection {
    pub extensions: Vec<Rc<Extension>>,
    /// Sorted by name, so that the order of installing cannot change a request.
    pub tools: BTreeMap<String, Rc<Tool>>,
}

impl Selection {
    pub fn hooks<'a, H: 'a>(
        &'a self,
        of: impl Fn(&'a Extension) -> &'a Vec<H>,
    ) -> impl Iterator<Item = &'a H> {
        self.extensions.iter().flat_map(move |extension| of(extension))
    }

    /// What goes into the model's prompt.
    pub fn shown(&self, cx: &Cx) -> Result<Vec<Rc<ToolSpec>>> {
        let is_any_deferred = self.tools.values().any(|tool| tool.exposure == Exposure::Deferred);
        let revealed = if is_any_deferred { self.latest_that_fit(cx.document()?) } else { BTreeSet::new() };
        let shown = self.tools.values().filter(|tool| match tool.exposure {
            Exposure::Direct => true,
            Exposure::Deferred => revealed.contains(tool.name()),
            Exposure::ScriptsOnly => false,
            Exposure::Finder => is_any_deferred,
        });
        Ok(shown.map(|tool| Rc::clone(&**tool.spec)).collect())
    }

    fn latest_that_fit(&self, Revealed(names): Revealed) -> BTreeSet<String> {
        let always =
            self.tools.values().filter(|tool| matches!(tool.exposure, Exposure::Direct | Exposure::Finder));
        let room = MOST_SHOWN.checked_sub(always.count()).filter(|room| *room > 0).unwrap_or(LEAST_REVEALED);
        let is_deferred =
            |name: &String| self.tools.get(name).is_some_and(|tool| tool.exposure == Exposure::Deferred);
        names.into_iter().rev().filter(is_deferred).take(room).collect()
    }
}

impl Settings {
    /// A finder stays, since without it deferred tools that are allowed could not be reached.
    fn allows(&self, tool: &Tool) -> bool {
        tool.exposure == Exposure::Finder
            || self.tools.as_ref().is_none_or(|names| names.iter().any(|name| name == tool.name()))
    }
}

impl Cx {
    /// Every tool that the conversation has now, hidden ones included, sorted by name.
    pub async fn tools(&self) -> Result<Vec<Rc<Tool>>> {
        Ok(self.selection().await?.tools.into_values().collect())
    }

    pub(crate) async fn selection(&self) -> Result<Selection> {
        let settings = self.settings()?;
        let extensions = self.core().registry.selected(&settings);
        let mut tools = BTreeMap::new();
        // Sources go first, so that a name from outside cannot take the place of an installed tool.
        for source in extensions.iter().flat_map(|extension| &extension.tool_sources) {
            tools.extend(
                source(self.clone(), ())
                    .await?
                    .into_iter()
                    .map(|tool| (tool.name().to_owned(), Rc::new(tool))),
            );
        }
        let installed = extensions.iter().flat_map(|extension| &extension.tools);
        tools.extend(installed.map(|tool| (tool.name().to_owned(), Rc::clone(tool))));
        tools.retain(|_, tool| settings.allows(tool));
        Ok(Selection { extensions, tools })
    }
}

impl Tx<'_> {
    /// Shows the model these deferred tools from its next request on. Those revealed longest ago make way
    /// when a request would have over 128 tools.
    pub fn reveal_tools(&mut self, names: impl IntoIterator<Item = String>) -> Result<()> {
        self.update(|Revealed(revealed)| {
            for name in names {
                revealed.retain(|earlier| *earlier != name);
                revealed.push(name);
                revealed.drain(..revealed.len().saturating_sub(MOST_SHOWN));
            }
        })
    }
}
