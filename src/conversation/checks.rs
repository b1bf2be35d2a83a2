use crate::core::Core;
use crate::{Error, Result, Settings, limits};

const MOST_BUDGETS: usize = 8;

impl Core {
    /// Checks only what differs from `before`, so that a name which was once valid blocks no other change.
    pub fn check_settings(&self, before: &Settings, after: &Settings) -> Result<()> {
        let labels = [
            ("model", &after.model),
            ("title", &after.title),
            ("project", &after.project),
            ("environment", &after.environment),
        ];
        for (what, label) in labels {
            label.iter().try_for_each(|label| limits::check_name(what, label))?;
        }
        after.budgets.iter().flatten().try_for_each(|name| limits::check_name("a budget's name", name))?;
        limits::check("the number of budgets", after.budgets.as_ref().map_or(0, Vec::len), MOST_BUDGETS)?;
        limits::check(
            "the size of the instructions",
            after.instructions.as_ref().map_or(0, String::len),
            limits::INSTRUCTIONS,
        )?;
        if after.max_turns == Some(0) {
            return Err(Error::invalid("max_turns must be at least 1"));
        }
        if after.max_cost_usd.is_some_and(|cap| !(cap.is_finite() && cap > 0.0)) {
            return Err(Error::invalid("max_cost_usd must be above 0"));
        }
        if (&before.model, before.max_cost_usd) != (&after.model, after.max_cost_usd) {
            let effective = after.clone().or(&self.config.defaults);
            effective.model.as_ref().map_or(Ok(()), |_| self.check_model(&effective))?;
        }
        if before.extensions != after.extensions {
            check_known("extension", &after.extensions, &self.registry.extension_names())?;
        }
        if before.tools != after.tools
            && let Some(known) = self.registry.tool_names(&after.clone().or(&self.config.defaults))
        {
            check_known("tool", &after.tools, &known)?;
        }
        Ok(())
    }
}

fn check_known(what: &str, names: &Option<Vec<String>>, known: &[String]) -> Result<()> {
    match names.iter().flatten().find(|name| !known.contains(name)) {
        Some(name) => {
            Err(Error::invalid(format!("there is no {what} {name:?}; there is: {}", known.join(", "))))
        }
        None => Ok(()),
    }
}
