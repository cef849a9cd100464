//! Text as small integers, so that a key is hashed once and then indexes arrays.

use std::{borrow::Cow, fmt, hash::BuildHasher, ops::Range, str::Utf8Error, sync::Arc};

use foldhash::{HashMap, HashMapExt};
use hashbrown::HashTable;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A column of text: ids, and the dictionary that gives them meaning.
#[derive(Debug, Clone)]
pub struct Texts {
    ids: Vec<u32>,
    dictionary: Arc<Dictionary>,
}

impl Texts {
    /// The same text, `rows` times.
    pub fn repeat(text: &str, rows: usize) -> Self {
        let mut interner = Interner::default();
        let id = interner.intern(text);
        interner.column(vec![id; rows])
    }

    /// Each row's id.
    pub fn ids(&self) -> &[u32] {
        &self.ids
    }

    /// What the ids stand for.
    pub fn dictionary(&self) -> &Dictionary {
        &self.dictionary
    }

    /// The text in `row`. Empty text is null.
    #[inline]
    pub fn get(&self, row: usize) -> &str {
        self.dictionary.get(self.ids[row])
    }

    /// Each row's text.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> {
        self.ids.iter().map(|id| self.dictionary.get(*id))
    }

    /// Other rows, whose ids come from the same dictionary.
    pub fn with_ids(&self, ids: Vec<u32>) -> Self {
        Self { ids, dictionary: self.dictionary.clone() }
    }

    /// The length of its texts, counting each once for every run of rows that have it.
    pub(crate) fn text_bytes(&self) -> usize {
        self.ids.chunk_by(|a, b| a == b).map(|run| self.dictionary.bytes(run[0]).len()).sum()
    }
}

impl<T: AsRef<str>> FromIterator<T> for Texts {
    fn from_iter<I: IntoIterator<Item = T>>(texts: I) -> Self {
        let mut interner = Interner::default();
        let ids = texts.into_iter().map(|text| interner.intern(text.as_ref())).collect();
        interner.column(ids)
    }
}

/// Ids never travel without their texts, and only the texts in use go along.
impl Serialize for Texts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut texts = Vec::new();
        let mut renumbered = HashMap::with_capacity(self.ids.len().min(self.dictionary.size));
        let mut renumber = |id: &u32| {
            *renumbered.entry(*id).or_insert_with(|| {
                texts.push(self.dictionary.get(*id));
                texts.len() as u32 - 1
            })
        };
        let ids: Vec<u32> = self.ids.iter().map(&mut renumber).collect();
        (texts, ids).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Texts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        /// Borrowed, so that nothing is allocated for a length that is only claimed.
        #[derive(Deserialize)]
        #[serde(transparent)]
        struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

        let (texts, ids) = <(Vec<Text<'_>>, Vec<u32>)>::deserialize(deserializer)?;
        let mut interner = Interner::with_capacity(texts.len());
        let distinct = Vec::from_iter(texts.iter().map(|text| interner.intern(&text.0)));
        let ids: Option<_> = ids.iter().map(|id| distinct.get(*id as usize).copied()).collect();
        Ok(interner.column(ids.ok_or_else(|| de::Error::custom("an id has no text"))?))
    }
}

/// Distinct texts in order of first sight. Id 0 is the empty text.
///
/// It only ever grows, in shared pages, so each batch holds a cheap view of it.
#[derive(Clone)]
pub struct Dictionary {
    lineage: Lineage,
    pages: Vec<Arc<Page>>,
    size: usize,
    longest: usize,
}

/// Turns ids of other dictionaries into ids of its own, hashing each text once and not once a row.
#[derive(Default)]
pub(crate) struct Translator {
    pub interner: Interner,
    /// Our id for each id of a lineage, for the few lineages used last, latest first.
    known: Vec<(Lineage, Vec<u32>)>,
}

impl Translator {
    const LINEAGES: usize = 8;
    const UNSEEN: u32 = u32::MAX;

    pub fn translate(&mut self, dictionary: &Dictionary, ids: &[u32]) -> Vec<u32> {
        match self.known.iter().position(|(lineage, _)| *lineage == dictionary.lineage) {
            Some(index) => self.known[..=index].rotate_right(1),
            None => {
                self.known.truncate(Self::LINEAGES - 1);
                self.known.insert(0, (dictionary.lineage.clone(), Vec::new()));
            }
        }
        let ours = &mut self.known[0].1;
        ours.resize(dictionary.size.max(ours.len()), Self::UNSEEN);
        let ours = ours.as_mut_slice();
        let mut translate = |id: &u32| {
            let our_id = &mut ours[*id as usize];
            if *our_id == Self::UNSEEN {
                *our_id = self.interner.intern(dictionary.get(*id));
            }
            *our_id
        };
        if !comes_in_runs(ids) {
            return ids.iter().map(translate).collect();
        }
        let mut translated = Vec::with_capacity(ids.len());
        runs(ids).for_each(|run| translated.resize(run.end, translate(&ids[run.start])));
        translated
    }
}

/// Whether equal ids seem to stand together, as they do in a scan of one series after another.
pub(crate) fn comes_in_runs(ids: &[u32]) -> bool {
    let is_run_at = |start: usize| ids.get(start..start + 8).is_some_and(|it| *it == [it[0]; 8]);
    is_run_at(0) || is_run_at(ids.len() / 2)
}

/// The rows of each run of equal ids.
pub(crate) fn runs(ids: &[u32]) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let (first, rest) = (*ids.get(start)?, &ids[start..]);
        let blocks = rest.as_chunks::<16>().0.iter().take_while(|block| **block == [first; 16]);
        let whole = 16 * blocks.count();
        let end = start + whole + rest[whole..].iter().take_while(|id| **id == first).count();
        Some(std::mem::replace(&mut start, end)..end)
    })
}

/// Dictionaries of one lineage agree on every id that both have.
#[derive(Clone, Default)]
pub(crate) struct Lineage(Arc<()>);

#[derive(Clone)]
struct Page {
    text: String,
    /// Entry `i` is `text[edges[i]..edges[i + 1]]`.
    edges: Vec<usize>,
}

const PAGE_ENTRIES: usize = 1024;

impl Dictionary {
    /// One more than the highest id.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The text with this id.
    #[inline]
    pub fn get(&self, id: u32) -> &str {
        let (text, range) = self.locate(id).expect("the id is from this dictionary");
        &text[range]
    }

    /// The length in bytes of its longest text.
    pub(crate) fn longest(&self) -> usize {
        self.longest
    }

    pub(crate) fn lineage(&self) -> &Lineage {
        &self.lineage
    }

    #[inline]
    pub(crate) fn bytes(&self, id: u32) -> &[u8] {
        self.locate(id).and_then(|(text, range)| text.as_bytes().get(range)).unwrap_or_default()
    }

    #[inline]
    fn locate(&self, id: u32) -> Option<(&str, std::ops::Range<usize>)> {
        let (page, entry) =
            (self.pages.get(id as usize / PAGE_ENTRIES)?, id as usize % PAGE_ENTRIES);
        Some((&page.text, *page.edges.get(entry)?..*page.edges.get(entry + 1)?))
    }

    fn push(&mut self, text: &str) -> u32 {
        let id = self.size;
        if id.is_multiple_of(PAGE_ENTRIES) {
            self.pages.push(Arc::new(Page { text: String::new(), edges: vec![0] }));
        }
        let page = Arc::make_mut(&mut self.pages[id / PAGE_ENTRIES]);
        page.text.push_str(text);
        page.edges.push(page.text.len());
        (self.size, self.longest) = (id + 1, self.longest.max(text.len()));
        id as u32
    }
}

impl fmt::Debug for Dictionary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries((0..self.size as u32).map(|id| self.get(id))).finish()
    }
}

impl PartialEq for Lineage {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// Gives each distinct text an id.
///
/// Keep one for the life of a stream: later steps then recognise a key by its id alone. To bound
/// memory under endless new texts, replace it with a fresh one between batches.
pub struct Interner {
    dictionary: Arc<Dictionary>,
    ids: HashTable<u32>,
    hasher: foldhash::fast::RandomState,
    bytes: usize,
}

/// How many texts are looked up together.
const GROUP: usize = 32;

impl Default for Interner {
    fn default() -> Self {
        Self::with_capacity(0)
    }
}

impl Interner {
    fn with_capacity(texts: usize) -> Self {
        let (lineage, pages, hasher) = Default::default();
        let dictionary = Arc::new(Dictionary { lineage, pages, size: 0, longest: 0 });
        let ids = HashTable::with_capacity(texts + 1);
        let mut interner = Self { dictionary, ids, hasher, bytes: 0 };
        interner.insert("");
        interner
    }

    /// The id of `text`.
    #[inline]
    pub fn intern(&mut self, text: &str) -> u32 {
        self.find(text.as_bytes()).unwrap_or_else(|| self.insert(text))
    }

    /// The id of `bytes`, which are checked as UTF-8 only when they are new.
    #[inline]
    pub(crate) fn intern_bytes(&mut self, bytes: &[u8]) -> Result<u32, Utf8Error> {
        self.find(bytes).map_or_else(|| Ok(self.insert(str::from_utf8(bytes)?)), Ok)
    }

    /// The id of each of `texts`, found faster than one by one. Those that are not UTF-8 get the
    /// empty text's, and their places go to `refuse`.
    pub fn intern_all(&mut self, texts: &[&[u8]], mut refuse: impl FnMut(usize)) -> Vec<u32> {
        let mut ids = Vec::with_capacity(texts.len());
        while ids.len() < texts.len() {
            self.follow_order(&texts[ids.len()..], &mut ids);
            let group = &texts[ids.len()..texts.len().min(ids.len() + GROUP)];
            for (text, found) in group.iter().zip(self.find_together(group)) {
                let id = found.map_or_else(|| self.intern_bytes(text), Ok);
                ids.push(id.unwrap_or_else(|_| {
                    refuse(ids.len());
                    0
                }));
            }
        }
        ids
    }

    /// A column of ids that this interner gave out.
    pub fn column(&self, ids: Vec<u32>) -> Texts {
        Texts { ids, dictionary: self.dictionary.clone() }
    }

    /// The texts seen so far.
    pub fn dictionary(&self) -> &Dictionary {
        &self.dictionary
    }

    /// Roughly the bytes held.
    pub fn memory(&self) -> usize {
        self.bytes + self.dictionary.size * size_of::<usize>() + self.ids.allocation_size()
    }

    #[inline]
    fn find(&self, bytes: &[u8]) -> Option<u32> {
        let is_it = |id: &u32| are_same(self.dictionary.bytes(*id), bytes);
        self.ids.find(self.hasher.hash_one(bytes), is_it).copied()
    }

    /// Fleets report in the same order each round, and exports go meter by meter. While either holds,
    /// the next id is known without hashing.
    fn follow_order(&self, texts: &[&[u8]], ids: &mut Vec<u32>) {
        let [.., before, latest] = ids[..] else { return };
        if latest == before {
            let known = self.dictionary.bytes(latest);
            let run = texts.iter().take_while(|text| are_same(text, known)).count();
            return ids.resize(ids.len() + run, latest);
        }
        let (mut next, mut texts) = (latest as usize + 1, texts);
        loop {
            // After the last id, the next round begins.
            next = if next < self.dictionary.size { next } else { 1 };
            let page = &self.dictionary.pages[next / PAGE_ENTRIES];
            let (bytes, edges) = (page.text.as_bytes(), &page.edges[next % PAGE_ENTRIES..]);
            let pairs = edges.array_windows().zip(texts);
            let run =
                pairs.take_while(|([from, to], text)| are_same(&bytes[*from..*to], text)).count();
            ids.extend(next as u32..(next + run) as u32);
            if run + 1 < edges.len() {
                return;
            }
            (next, texts) = (next + run, &texts[run..]);
        }
    }

    /// Finds most of the `texts` that are known. Each stage is done for all before the next, so that
    /// their waits for memory overlap.
    fn find_together(&self, texts: &[&[u8]]) -> [Option<u32>; GROUP] {
        let (mut hashes, mut found, mut known) = ([0; GROUP], [None; GROUP], [&[][..]; GROUP]);
        for (hash, text) in hashes.iter_mut().zip(texts) {
            *hash = self.hasher.hash_one(text);
        }
        for (id, hash) in found.iter_mut().zip(&hashes[..texts.len()]) {
            *id = self.ids.find(*hash, |_| true).copied();
        }
        for (known, id) in known.iter_mut().zip(found) {
            *known = self.dictionary.bytes(id.unwrap_or_default());
        }
        for ((id, known), text) in found.iter_mut().zip(known).zip(texts) {
            id.take_if(|_| !are_same(known, text));
        }
        found
    }

    #[cold]
    fn insert(&mut self, text: &str) -> u32 {
        let id = Arc::make_mut(&mut self.dictionary).push(text);
        let hash = |id: &u32| self.hasher.hash_one(self.dictionary.bytes(*id));
        if self.ids.len() == self.ids.capacity() {
            // Growing by itself, the table would visit the texts at random, and miss the cache.
            self.ids = HashTable::with_capacity(2 * self.ids.len());
            for id in 0..id {
                self.ids.insert_unique(hash(&id), id, hash);
            }
        }
        self.ids.insert_unique(hash(&id), id, hash);
        self.bytes += text.len();
        id
    }
}

/// At the length of most keys, a call to compare them would cost more than the work.
#[inline(always)]
fn are_same(one: &[u8], other: &[u8]) -> bool {
    fn ends_agree<const N: usize>(one: &[u8], other: &[u8]) -> bool {
        one.last_chunk::<N>() == other.last_chunk() && one.first_chunk::<N>() == other.first_chunk()
    }
    match one.len() {
        length if length != other.len() => false,
        8..=16 => ends_agree::<8>(one, other),
        4..8 => ends_agree::<4>(one, other),
        17..=32 => ends_agree::<16>(one, other),
        _ => one == other,
    }
}
