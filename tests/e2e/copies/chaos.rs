//! Random changes to Shares, sources, namespaces and copies while the syncer is killed, checked against a model.
//!
//! `PODSHARE_FAULT_ROUNDS` makes it longer, and `PODSHARE_FAULT_SEED` picks other changes.

use fastrand::Rng;

use super::{
    model::{Line, Model, Place, Standing, Wish},
    *,
};

const STEPS_A_ROUND: usize = 60;
const COLOURS: [&str; 3] = ["red", "green", "blue"];

fn setting(variable: &str, default: u64) -> u64 {
    std::env::var(variable)
        .map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{variable} must be a number")))
}

#[test]
fn random_changes_and_crashes_end_as_the_model_predicts() {
    let (seed, rounds) = (setting("PODSHARE_FAULT_SEED", 1), setting("PODSHARE_FAULT_ROUNDS", 1));
    let mut run = Run::new(Stage::new(&["--prune-grace=100ms"]), seed);
    for round in 1..=rounds {
        eprintln!("seed {seed}, round {round} of {rounds}");
        (0..STEPS_A_ROUND).for_each(|_| run.step());
        run.settle();
    }
}

struct Run {
    c: Stage,
    random: Rng,
    id: String,
    /// The namespace of the sources.
    home: String,
    model: Model,
    is_down: bool,
}

impl Run {
    fn new(c: Stage, seed: u64) -> Self {
        let (id, home) = (unique("chaos"), c.namespace("home", &[]));
        let line =
            |(index, kind)| Line { name: format!("{id}-{index}"), kind, source: None, wish: None, was_orphaned: false };
        let lines = [MAP, SECRET, MAP, SECRET].into_iter().enumerate().map(line).collect();
        let model = Model { lines, ..Model::default() };
        let mut run = Self { c, random: Rng::with_seed(seed), id, home, model, is_down: false };
        (0..6).for_each(|_| run.add_namespace());
        for line in 0..run.model.lines.len() {
            run.write_source(line);
            run.write_share(line);
        }
        run
    }

    fn step(&mut self) {
        let (line, namespace) = (self.random.usize(..self.model.lines.len()), self.any_namespace());
        match self.random.u8(..100) {
            0..20 => self.write_share(line),
            20..24 => self.delete_share(line),
            24..38 => self.write_source(line),
            38..41 => self.delete_source(line),
            41..55 => self.paint(namespace),
            55..59 => self.replace_namespace(&namespace),
            59..79 => self.damage(line, &namespace),
            79..88 => self.toggle_foreign(line, namespace),
            _ if self.is_down => self.revive(),
            _ => {
                self.c.stop_syncer();
                self.is_down = true;
            }
        }
        // The next change, or crash, comes at any stage of the work on this one.
        std::thread::sleep(Duration::from_millis(self.random.u64(..40)));
    }

    fn revive(&mut self) {
        if std::mem::take(&mut self.is_down) {
            self.c.start_syncer();
        }
    }

    fn any_namespace(&mut self) -> String {
        self.random.choice(self.model.namespaces.keys()).unwrap().clone()
    }

    fn any_name(&mut self, line: usize) -> String {
        format!("{}-{}", self.model.lines[line].name, if self.random.u8(..4) == 0 { "other" } else { "usual" })
    }

    /// Few enough that content often comes back.
    fn any_value(&mut self) -> String {
        self.random.u8(..4).to_string()
    }

    fn add_namespace(&mut self) {
        self.paint(unique(&self.id));
    }

    fn paint(&mut self, namespace: String) {
        let colour = self.random.choice(COLOURS).unwrap();
        let metadata = json!({"name": namespace, "labels": {&self.id: colour}});
        self.c.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
        self.model.namespaces.insert(namespace, colour.into());
    }

    fn replace_namespace(&mut self, namespace: &str) {
        self.c.delete("Namespace", "", namespace);
        self.model.namespaces.remove(namespace);
        self.model.foreign.retain(|(_, place, _), _| place != namespace);
        self.add_namespace();
    }

    fn write_source(&mut self, line: usize) {
        let value = self.any_value();
        let line = &mut self.model.lines[line];
        self.c.apply(object(&(line.kind, self.home.clone(), line.name.clone()), &value));
        line.source = Some(value);
    }

    fn delete_source(&mut self, line: usize) {
        let line = &mut self.model.lines[line];
        if line.source.take().is_some() {
            self.c.delete(line.kind, &self.home, &line.name);
        }
    }

    fn write_share(&mut self, line: usize) {
        let wish = Wish {
            inline: self.random.bool().then(|| self.any_value()),
            copy_name: self.any_name(line),
            colour: self.random.choice(COLOURS).unwrap().into(),
            included: self.random.bool().then(|| self.any_namespace()),
            excluded: self.random.bool().then(|| self.any_namespace()),
            overlay: self.random.bool(),
            versioned: self.random.u8(..3) == 0,
            prunes_at_once: self.random.bool(),
        };
        self.c.apply(self.manifest(&self.model.lines[line], &wish));
        self.model.lines[line].wish = Some(wish);
    }

    fn manifest(&self, line: &Line, wish: &Wish) -> Value {
        // As a pattern, a namespace that has been deleted is no failure.
        let list =
            |rule: &Option<String>| -> Value { rule.iter().map(|it| json!({"name": format!("{it}*")})).collect() };
        let coloured = |colour: &str| json!({"matchLabels": {&self.id: colour}});
        let overlay = json!({"selector": coloured("red"), "template": {"WHERE": "{{namespace.name}}"}});
        let mut spec = json!({
            "targets": {
                "namespaceLabelSelector": coloured(&wish.colour),
                "includedNamespaces": {"list": list(&wish.included)},
                "excludedNamespaces": {"list": list(&wish.excluded)},
            },
            "copy": {
                "name": wish.copy_name,
                "versioned": wish.versioned,
                "prune": if wish.prunes_at_once { "Immediately" } else { "WhenUnused" },
            },
            "overlays": Vec::from_iter(wish.overlay.then_some(overlay)),
        });
        match &wish.inline {
            Some(value) => spec["resource"] = object(&(line.kind, self.home.clone(), line.name.clone()), value),
            None => spec["source"] = json!({"kind": line.kind, "namespace": self.home, "name": line.name}),
        }
        share(&line.name, spec)
    }

    /// Deletes a Share with its copies, or orphans them for a new Share of the same name.
    fn delete_share(&mut self, index: usize) {
        let (line, orphans) = (&mut self.model.lines[index], self.random.bool());
        if line.wish.take().is_none() {
            return;
        }
        if orphans {
            line.was_orphaned = true;
            self.c.delete_with("Share", "", &line.name, Propagation::Orphan);
            self.c.wait_gone("Share", "", &line.name);
            self.write_share(index);
        } else {
            self.c.delete("Share", "", &line.name);
        }
    }

    fn damage(&mut self, line: usize, namespace: &str) {
        let (how, pick) = (self.random.u8(..4), self.random.usize(..));
        let Line { name: share, kind, .. } = &self.model.lines[line];
        let copies = self.c.list(kind, namespace, &format!("podshare.dev/share={share}"));
        let Some(copy) = copies.get(pick % copies.len().max(1)) else { return };
        let patch = match how {
            0 => json!({"data": {"A": "ZWRpdGVk", "extra": ""}}),
            1 => json!({"immutable": true}),
            2 => json!({"metadata": {"annotations": {"podshare.dev/digest": null, "example.com/note": "x"}}}),
            _ => return drop(self.c.api.delete(kind, namespace, name(copy), Propagation::Background)),
        };
        // The copy may be immutable, or gone by now.
        drop(self.c.try_patch(kind, namespace, name(copy), patch));
    }

    /// Puts somebody else's object where a copy may belong, or takes it away again.
    fn toggle_foreign(&mut self, line: usize, namespace: String) {
        let place = (self.model.lines[line].kind, namespace, self.any_name(line));
        if self.model.foreign.contains_key(&place) {
            self.assert_foreign_untouched();
            self.model.foreign.remove(&place);
            self.c.delete(place.0, &place.1, &place.2);
            return;
        }
        let take_place = || {
            drop(self.c.api.delete(place.0, &place.1, &place.2, Propagation::Background));
            // Replacing a copy in one step is what a user's `kubectl replace` does, and wins against its repair.
            let theirs = object(&place, "theirs");
            self.c.api.create(&theirs).or_else(|_| self.c.api.replace(&theirs))
        };
        let stored = eventually("the place", take_place, Result::is_ok).unwrap().object;
        self.model.foreign.insert(place, version(&stored).to_owned());
    }

    fn assert_foreign_untouched(&self) {
        for ((kind, namespace, name), version) in &self.model.foreign {
            assert_eq!(
                self.c.get(kind, namespace, name)["metadata"]["resourceVersion"],
                *version,
                "{namespace}/{name}"
            );
        }
    }

    /// Waits for the end state. Which revision a Share saw last of a deleted source is a race, so those come back.
    fn settle(&mut self) {
        for line in 0..self.model.lines.len() {
            if self.model.lines[line].source.is_none() {
                self.write_source(line);
            }
        }
        self.revive();
        for line in &self.model.lines {
            let predicted = Some(self.model.predict(line));
            eventually_eq(&format!("{line:?}"), predicted, || self.observe(line));
        }
        self.assert_foreign_untouched();
    }

    /// `None` while status is behind.
    fn observe(&self, line: &Line) -> Option<Standing> {
        let (share, mut standing) = (self.c.share(&line.name), Standing::default());
        let status = &share["status"];
        if status["observedGeneration"] != share["metadata"]["generation"] {
            return None;
        }
        standing.counts = ["desired", "succeeded"].map(|field| status[field].as_u64().unwrap_or(0) as usize);
        standing.conflicts = items(&status["failures"]).iter().map(|it| text(&it["namespace"]).to_owned()).collect();
        for copy in self.c.list(line.kind, "", &format!("podshare.dev/share={}", line.name)) {
            let (namespace, metadata) = (text(&copy["metadata"]["namespace"]).to_owned(), &copy["metadata"]);
            let is_plain = name(&copy).ends_with("-usual") || name(&copy).ends_with("-other");
            // Orphans that no Share took back stay for good, as does a version behind a conflict.
            let is_orphan = share.is_null() && line.was_orphaned;
            let is_held_back = !is_plain && standing.conflicts.contains(&namespace);
            if is_orphan || is_held_back || !self.model.namespaces.contains_key(&namespace) {
                continue;
            }
            let digest = text(&metadata["annotations"]["podshare.dev/digest"]);
            let prunes_at_once = line.wish.as_ref().is_some_and(|wish| wish.prunes_at_once);
            let is_marked = owners(&copy) == Vec::from_iter(prunes_at_once.then(|| uid(&share))) && digest.len() == 10;
            let is_sound = is_marked && (copy["immutable"] == true) != is_plain;
            let data = if is_sound { data(&copy) } else { copy.clone() };
            if is_plain {
                standing.copies.insert((namespace, name(&copy).to_owned()), data);
            } else {
                standing.versions.push((namespace, data));
            }
        }
        standing.versions.sort_by(|a, b| a.0.cmp(&b.0));
        Some(standing)
    }
}

fn object((kind, namespace, name): &Place, value: &str) -> Value {
    let make = if *kind == SECRET { secret } else { config_map };
    make(namespace, name, &[("A", value)])
}
