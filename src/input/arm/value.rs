//! An evaluated value, which remembers the parts of it that rest on what only Azure knows.

use std::collections::BTreeSet;
use std::rc::Rc;

use serde_json::{Map, Value as Json};

use super::json;

/// What one node of a value counts for, beside its text, in the limits on size and work.
pub const NODE_BYTES: usize = 64;

/// The values that only Azure knows, each by the expression or the words that name it.
pub type Unknowns = BTreeSet<String>;

/// A value, with a stand-in wherever it holds something unknown.
#[derive(Clone, Debug, Default)]
pub struct Value {
    pub json: Rc<Json>,
    marks: BTreeSet<Mark>,
}

/// That a part of a value rests on an unknown.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Mark {
    /// The keys and indexes that lead to the part.
    path: Vec<String>,
    unknown: String,
    /// The part is the unknown itself, and so may have any property. Otherwise it was computed from it.
    is_itself: bool,
}

impl From<Json> for Value {
    fn from(json: Json) -> Self {
        Self { json: Rc::new(json), marks: BTreeSet::new() }
    }
}

impl Value {
    /// The unknown with this name.
    pub fn unknown(name: String, stand_in: String) -> Self {
        let mark = Mark { path: Vec::new(), unknown: name, is_itself: true };
        Self { json: Rc::new(stand_in.into()), marks: [mark].into() }
    }

    /// An array of values.
    pub fn array(items: Vec<Self>) -> Self {
        let mut marks = BTreeSet::new();
        let items = items.into_iter().enumerate().map(|(index, item)| item.put_under(&index.to_string(), &mut marks));
        Self { json: Rc::new(items.collect()), marks }
    }

    /// An object of values.
    pub fn object(fields: Vec<(String, Self)>) -> Self {
        let mut marks = BTreeSet::new();
        let mut object = Map::new();
        for (key, value) in fields {
            let json = value.put_under(&key, &mut marks);
            object.insert(key, json);
        }
        Self { json: Rc::new(object.into()), marks }
    }

    fn put_under(self, key: &str, marks: &mut BTreeSet<Mark>) -> Json {
        for mut mark in self.marks {
            mark.path.insert(0, key.into());
            marks.insert(mark);
        }
        Rc::unwrap_or_clone(self.json)
    }

    /// The same value, all of which also rests on `unknowns`.
    pub fn resting_on(mut self, unknowns: Unknowns) -> Self {
        self.marks.extend(unknowns.into_iter().map(|unknown| Mark { path: Vec::new(), unknown, is_itself: false }));
        self
    }

    /// The name of the unknown that it is, if it is one.
    pub fn as_unknown(&self) -> Option<&str> {
        self.marks.iter().find(|mark| mark.is_itself && mark.path.is_empty()).map(|mark| mark.unknown.as_str())
    }

    /// What any part of it rests on.
    pub fn unknowns(&self) -> Unknowns {
        self.marks.iter().map(|mark| mark.unknown.clone()).collect()
    }

    /// What the whole of it rests on, and so which keys and items it has.
    pub fn outer_unknowns(&self) -> Unknowns {
        let outer = self.marks.iter().filter(|mark| mark.path.is_empty());
        outer.map(|mark| mark.unknown.clone()).collect()
    }

    /// A property by its name in any case, or an item by its index.
    pub fn child(&self, key: &Json) -> Option<Self> {
        let (step, json) = match key {
            Json::String(name) => json::entry(&self.json, name).map(|(key, json)| (key.clone(), json))?,
            _ => (key.to_string(), self.json.get(usize::try_from(key.as_i64()?).ok()?)?),
        };
        let within = self.marks.iter().filter(|mark| mark.path.first() == Some(&step));
        let marks = within.map(|mark| Mark { path: mark.path[1..].to_vec(), ..mark.clone() }).collect();
        Some(Self { json: Rc::new(json.clone()), marks }.resting_on(self.outer_unknowns()))
    }

    /// The property at a path such as `properties.osProfile`, or null.
    pub fn at(&self, path: &str) -> Self {
        let mut value = self.clone();
        for name in path.split('.') {
            value = value.child(&name.into()).unwrap_or_else(|| Self::default().resting_on(value.outer_unknowns()));
        }
        value
    }

    /// The items of an array. Anything else has none.
    pub fn items(&self) -> impl Iterator<Item = Self> + '_ {
        (0..).map_while(|index: usize| self.child(&index.into()))
    }

    /// Its text, which is empty unless it is a string.
    pub fn text(&self) -> &str {
        self.json.as_str().unwrap_or_default()
    }

    /// About how many bytes it takes, and how deep it is nested.
    pub fn measure(&self) -> (usize, usize) {
        let (bytes, depth) = measure(&self.json);
        let marks = self.marks.iter().map(|mark| mark.unknown.len() + NODE_BYTES * (1 + mark.path.len()));
        (bytes + marks.sum::<usize>(), depth)
    }
}

fn measure(json: &Json) -> (usize, usize) {
    let mut bytes = NODE_BYTES + json.as_str().map_or(0, str::len);
    let mut depth = 0;
    let items = json.as_array().into_iter().flatten().map(|item| (0, item));
    let fields = json.as_object().into_iter().flatten().map(|(key, value)| (key.len(), value));
    for (key_bytes, child) in items.chain(fields) {
        let (child_bytes, child_depth) = measure(child);
        bytes += key_bytes + child_bytes;
        depth = depth.max(child_depth + 1);
    }
    (bytes, depth)
}
