//! Topic filters whose wildcards may have names, such as `tele/{device}/SENSOR`.

use serde::Deserialize;

#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Filter(Vec<Level>);

#[derive(Debug, Clone)]
enum Level {
    Exact(String),
    /// `+`, or `{name}`.
    Any(String),
    /// `#`.
    Rest,
}

impl TryFrom<String> for Filter {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, &'static str> {
        if text.is_empty() || text.len() > usize::from(u16::MAX) || text.contains(char::is_control)
        {
            return Err("a topic is one line of text, of 1 to 65,535 bytes");
        } else if text.starts_with("$share/") {
            return Err("a shared subscription would split each series among its subscribers");
        }
        let last = text.matches('/').count();
        let level = |(at, level): (usize, &str)| match level
            .strip_prefix('{')
            .and_then(|it| it.strip_suffix('}'))
        {
            Some(name) => Ok(Level::Any(name.to_owned())),
            None if level == "+" => Ok(Level::Any(String::new())),
            None if level == "#" && at == last => Ok(Level::Rest),
            None if level.contains(['+', '#', '{', '}']) => {
                Err("+, # and {name} each stand for a whole level, and # only for the last")
            }
            None => Ok(Level::Exact(level.to_owned())),
        };
        text.split('/').enumerate().map(level).collect::<Result<_, _>>().map(Self)
    }
}

impl Filter {
    /// As a broker takes it.
    pub fn plain(&self) -> String {
        let levels = self.0.iter().map(|level| match level {
            Level::Exact(text) => text.as_str(),
            Level::Any(_) => "+",
            Level::Rest => "#",
        });
        Vec::from_iter(levels).join("/")
    }

    /// Whether it matches every topic that another does.
    pub fn covers(&self, other: &Self) -> bool {
        let is_open = |it: &Self| matches!(it.0.last(), Some(Level::Rest));
        self.matches(&other.plain()).is_some()
            && (!is_open(other) || is_open(self) && self.0.len() <= other.0.len())
    }

    /// The name of each wildcard, which may be empty.
    pub fn names(&self) -> Vec<&str> {
        let names = self.0.iter().filter_map(|level| match level {
            Level::Exact(_) => None,
            Level::Any(name) => Some(name.as_str()),
            Level::Rest => Some(""),
        });
        names.collect()
    }

    /// What each wildcard stands for in a topic that it matches.
    pub fn matches<'a>(&self, topic: &'a str) -> Option<Vec<&'a str>> {
        // A broker's own topics must be asked for by name.
        if topic.starts_with('$') && !matches!(self.0[0], Level::Exact(_)) {
            return None;
        }
        let (mut labels, mut rest) = (Vec::new(), Some(topic));
        for level in &self.0 {
            if let Level::Rest = level {
                labels.push(rest.take().unwrap_or_default());
                break;
            }
            let own;
            (own, rest) =
                rest?.split_once('/').map_or((rest?, None), |(own, rest)| (own, Some(rest)));
            match level {
                Level::Exact(text) => (text == own).then_some(())?,
                _ => labels.push(own),
            }
        }
        rest.is_none().then_some(labels)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The cases are those of section 4.7 of the MQTT 5 specification.
    #[test]
    fn filters_match_as_the_specification_says() {
        let cases: [(&str, &str, Option<&[&str]>); 11] = [
            ("sport/#", "sport", Some(&[""])),
            ("sport/#", "sport/tennis/player1", Some(&["tennis/player1"])),
            ("sport/tennis/+", "sport/tennis/player1/ranking", None),
            ("sport/+", "sport", None),
            ("sport/{game}", "sport/", Some(&[""])),
            ("+/+", "/finance", Some(&["", "finance"])),
            ("+", "/finance", None),
            ("#", "$SYS/load", None),
            ("+/monitor/Clients", "$SYS/monitor/Clients", None),
            ("$SYS/monitor/+", "$SYS/monitor/Clients", Some(&["Clients"])),
            ("ACCOUNTS", "Accounts", None),
        ];
        for (filter, topic, labels) in cases {
            let found = Filter::try_from(filter.to_owned()).map(|it| it.matches(topic));
            assert_eq!(found, Ok(labels.map(<[_]>::to_vec)), "{filter} on {topic}");
        }
        for wrong in ["sport/tennis#", "sport/#/ranking", "sport+", "", "plug-{id}"] {
            assert!(Filter::try_from(wrong.to_owned()).is_err(), "{wrong}");
        }
    }
}
