//! Makes manifests of drafts, whichever tool they came from: keeps each off the objects that are not its to adopt,
//! names it, and says what will not pass over as it is.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use podshare_api::{Content, Digest, Object, ObjectRef, OnConflict, Share, ShareSpec, names};
use serde_json::{Value, json};

use super::{Notes, distribution, inventory::Inventory};
use crate::{commands::create, input::schema::Schema};

/// A Share's name becomes the value of a label.
const MAX_NAME: usize = 63;

/// A Share as the other tool's rules give it.
pub struct Draft {
    /// What it replaces, as notes call that.
    pub origin: String,
    /// The name that it would like.
    pub name: String,
    pub spec: ShareSpec,
    /// What the copies are to hold.
    pub content: Content,
    /// Whether its `source` is yet to be made.
    pub needs_source: bool,
    /// The namespaces in which the object of the copy's name is the other tool's copy.
    pub holders: BTreeSet<String>,
}

/// The Shares, each after the Secret that it needs, if it needs one.
pub fn manifests(drafts: Vec<Draft>, inventory: &Inventory, notes: &mut Notes) -> Vec<Value> {
    let (schema, mut manifests) = (Schema::of::<Share>(), Vec::new());
    let mut taken: BTreeSet<_> = inventory.shares.keys().cloned().collect();
    for draft in drafts {
        let (origin, mut warnings) = (draft.origin.clone(), Vec::new());
        match draft.finish(inventory, &schema, &mut taken, &mut warnings) {
            Ok(objects) => manifests.extend(objects),
            Err(error) => notes.errors.push(format!("{origin} gets no Share: {error}")),
        }
        notes.warnings.extend(warnings.iter().map(|warning| format!("{origin}: {warning}")));
    }
    manifests
}

impl Draft {
    fn finish(
        mut self,
        inventory: &Inventory,
        schema: &Schema,
        taken: &mut BTreeSet<String>,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Value>> {
        self.content.clone().checked()?;
        self.spec.copy.on_conflict = OnConflict::AdoptIfIdentical;
        let spared = self.spare_others(inventory);
        warnings.extend(self.stranded(inventory));
        // Printing it again would undo what has been edited since, and could prune the copies that it has made.
        let twins = Vec::from_iter(inventory.shares.iter().filter(|(_, spec)| self.has_copies_of(spec)));
        if let Some((name, _)) = twins.first() {
            let known = inventory.namespaces.keys().chain(&self.holders).map(String::as_str);
            let is_missed = |it: &&str| {
                inventory.selects(&self.spec.targets, it) == Some(true)
                    && twins.iter().all(|(_, spec)| inventory.selects(&spec.targets, it) == Some(false))
            };
            let missed = BTreeSet::from_iter(known.chain(self.spec.targets.named()).filter(is_missed));
            if let Some(missed) = about(missed, "add to its targets what should keep the copy") {
                bail!("Share {name} makes the same copies, but not in {missed}");
            }
            warnings.push(format!("Share {name} makes these copies already, and is not printed again"));
            return Ok(Vec::new());
        }
        let source = self.new_source(inventory)?;
        warnings.extend(spared);
        warnings.extend(self.surprises(inventory));

        let name =
            if self.name.len() <= MAX_NAME && !taken.contains(&self.name) { self.name.clone() } else { self.alias() };
        if name != self.name {
            warnings.push(format!("its Share is called {name}, since {} is taken or too long", self.name));
        }
        let mut share = json!(Share::new(&name, self.spec));
        if let Some(violation) = schema.admit(&mut share).first() {
            bail!("it would be refused: {}: {}", violation.field, violation.cause);
        }
        ensure!(taken.insert(name), "another Share has the name that it needs");
        Ok(source.map(|it| json!(it)).into_iter().chain([share]).collect())
    }

    /// A name that fits a Share and is this draft's alone, the same in every run.
    fn alias(&self) -> String {
        let digest = Digest::of_json(&(&self.origin, self.spec.copy_name(), &self.spec.copy.secret_type));
        let start = &self.name[..self.name.floor_char_boundary(MAX_NAME - 1 - digest.as_str().len())];
        format!("{}-{digest}", start.trim_end_matches('.'))
    }

    /// Whether an existing Share makes copies of the same name and type from the same object.
    fn has_copies_of(&self, other: &ShareSpec) -> bool {
        let copies = |it: &ShareSpec| {
            let inline = it.resource.as_ref().and_then(|inline| inline.content().ok());
            (it.source.clone(), inline, it.copy_name().to_owned(), it.copy.secret_type.clone())
        };
        copies(&self.spec) == copies(other)
    }

    /// The Secret for the values, if there is none yet.
    fn new_source(&self, inventory: &Inventory) -> Result<Option<Object>> {
        let Some(at) = self.spec.source.as_ref().filter(|_| self.needs_source) else { return Ok(None) };
        let is_free = inventory.objects.get(at).is_none_or(|it| Content::stored(at.kind, it) == self.content);
        ensure!(is_free, "its values would overwrite {at}; choose another namespace with -n");
        Ok(Some(create::new_source(at, &self.content)))
    }

    /// The objects of the copy's name, but for the source.
    fn namesakes<'a>(&'a self, inventory: &'a Inventory) -> impl Iterator<Item = (&'a ObjectRef, &'a Object)> {
        inventory
            .named(self.spec.kind(), self.spec.copy_name())
            .filter(|(at, _)| Some(*at) != self.spec.source.as_ref())
    }

    /// Excludes the namespaces that have their own object of the copy's name, which would be adopted if identical.
    fn spare_others(&mut self, inventory: &Inventory) -> Option<String> {
        let others = self.namesakes(inventory).map(|(at, _)| &at.namespace).filter(|it| !self.holders.contains(*it));
        let spared: Vec<_> =
            others.filter(|it| inventory.selects(&self.spec.targets, it) != Some(false)).cloned().collect();
        self.spec.targets.excluded_namespaces.extend(spared.clone());
        about(&spared, &format!("excluded, since the {} there is not one of these copies", self.spec.copy_name()))
    }

    fn stranded(&self, inventory: &Inventory) -> Option<String> {
        let stranded = self.holders.iter().filter(|it| inventory.selects(&self.spec.targets, it) == Some(false));
        about(stranded, "no target of the Share, so the copy there stays and gets no updates")
    }

    /// What will happen in the targets other than an adoption in place.
    fn surprises(&self, inventory: &Inventory) -> Vec<String> {
        let targets = &self.spec.targets;
        let is_target = |name: &str| inventory.selects(targets, name) != Some(false);
        let copies: Vec<_> = self.namesakes(inventory).filter(|(at, _)| is_target(&at.namespace)).collect();
        let holding = |test: &dyn Fn(&Object) -> bool| {
            Vec::from_iter(copies.iter().filter(|(_, copy)| test(copy)).map(|(at, _)| &at.namespace))
        };
        // A manifest has no UID. That of a mirror is empty, and says nothing of what the mirror holds.
        let differs = |it: &Object| it.metadata.uid.is_some() && Content::stored(self.content.kind, it) != self.content;
        let is_controlled = |it: &Object| distribution::controller(it).is_some_and(|it| it.kind != distribution::KIND);
        let is_frozen = |it: &Object| it.immutable == Some(true) && !self.spec.is_immutable();
        let mut warnings = vec![
            about(holding(&differs), "the copy holds other content, and is a Conflict until you correct or delete it"),
            about(holding(&is_controlled), "the copy has a controller, and is a Conflict until that lets go of it"),
            about(holding(&is_frozen), "the copy is immutable, so podshare deletes it and creates it again"),
        ];
        if inventory.is_live {
            let is_empty = |name: &&String| {
                !inventory.objects.contains_key(&ObjectRef::new(self.spec.kind(), name, self.spec.copy_name()))
            };
            let empty = inventory.namespaces.keys().filter(|it| is_target(it)).filter(is_empty);
            warnings.push(about(empty, "selected, but without a copy today; the Share makes one"));
            let home = self.spec.source.iter().map(|at| &at.namespace);
            let home = home.filter(|it| !inventory.namespaces.contains_key(*it));
            warnings
                .push(about(home, "missing, so the Secret cannot be applied; create it, or choose another with -n"));
            let missing = targets.named().filter(|it| !inventory.namespaces.contains_key(*it));
            warnings
                .push(about(missing, "named, but missing; the Share is not Ready until it exists or leaves the list"));
        }
        let source = self.spec.source.as_ref().filter(|_| !self.needs_source).and_then(|at| inventory.objects.get(at));
        if inventory.requires_shareable && source.is_some_and(|it| !it.is_shareable()) {
            warnings
                .push(Some(format!("this install follows it only once it has the label {}=true", names::SHAREABLE)));
        }
        warnings.into_iter().flatten().collect()
    }
}

/// A warning about some namespaces, if there are any.
pub fn about<T: std::fmt::Display>(namespaces: impl IntoIterator<Item = T>, what: &str) -> Option<String> {
    // All are named, since each may need a decision.
    let names = Vec::from_iter(namespaces.into_iter().map(|it| it.to_string()));
    let noun = if names.len() == 1 { "namespace" } else { "namespaces" };
    (!names.is_empty()).then(|| format!("{noun} {}: {what}", names.join(", ")))
}

#[cfg(test)]
mod tests {
    use podshare_api::{Kind, Targets};

    use super::*;

    /// The Secret `db`, which holds `A: 1` unless `more` says otherwise.
    fn db(namespace: &str, more: Value) -> Value {
        let metadata = json!({"namespace": namespace, "name": "db", "uid": "1"});
        let mut secret = json!({"kind": "Secret", "metadata": metadata, "data": {"A": "MQ=="}});
        json_patch::merge(&mut secret, &more);
        secret
    }

    /// It copies `db` from a namespace to `a`, `b` and `c`.
    fn draft(from: &str, holders: &[&str]) -> Draft {
        let targets = Targets {
            included_namespaces: ["a", "b", "c"].map(String::from).into_iter().collect(),
            ..Targets::default()
        };
        Draft {
            origin: from.into(),
            name: "db".into(),
            spec: ShareSpec { source: Some(ObjectRef::new(Kind::Secret, from, "db")), targets, ..ShareSpec::default() },
            content: Content::stored(Kind::Secret, &serde_json::from_value(db(from, json!({}))).unwrap()),
            needs_source: false,
            holders: holders.iter().map(ToString::to_string).collect(),
        }
    }

    fn finish(drafts: Vec<Draft>, inventory: &Inventory) -> (Vec<Value>, Notes) {
        let mut notes = Notes::default();
        (manifests(drafts, inventory, &mut notes), notes)
    }

    #[test]
    fn a_namespaces_own_object_is_spared_even_if_it_is_identical() {
        let objects = ["a", "b", "c", "elsewhere"].map(|namespace| db(namespace, json!({})));
        let (shares, notes) = finish(vec![draft("a", &["b"])], &Inventory::example(&["a", "b", "c"], &objects));
        assert_eq!(shares[0]["spec"]["targets"]["excludedNamespaces"], json!({"list": [{"name": "c"}]}));
        assert_eq!(notes.warnings, ["a: namespace c: excluded, since the db there is not one of these copies"]);
    }

    #[test]
    fn whatever_is_not_adopted_in_place_is_named() {
        let owner = json!({"apiVersion": "v1", "kind": "SealedSecret", "name": "db", "uid": "2", "controller": true});
        let frozen = json!({"immutable": true, "data": {"A": "Mg=="}, "metadata": {"ownerReferences": [owner]}});
        let objects = [db("infra", json!({})), db("a", frozen), db("old", json!({}))];
        let inventory = Inventory { requires_shareable: true, ..Inventory::example(&["a", "b", "old"], &objects) };
        let (_, Notes { warnings, .. }) = finish(vec![draft("infra", &["a", "old"])], &inventory);
        let wanted = [
            "old: no target",
            "a: the copy holds other content",
            "a: the copy has a controller",
            "a: the copy is immutable",
            "b: selected, but without a copy",
            "infra: missing, so the Secret",
            "c: named, but missing",
            "podshare.dev/shareable=true",
        ];
        assert_eq!(warnings.len(), wanted.len(), "{warnings:#?}");
        assert!(warnings.iter().zip(wanted).all(|(warning, part)| warning.contains(part)), "{warnings:#?}");
    }

    #[test]
    fn names_are_valid_and_differ_and_a_second_run_prints_nothing() {
        let long = format!("{}.{}", "x".repeat(51), "y".repeat(100));
        let drafts = || vec![draft("x", &[]), draft("y", &[]), Draft { name: long.clone(), ..draft("z", &[]) }];
        let unrelated = json!(Share::new("db", draft("other", &[]).spec));
        let (shares, _) = finish(drafts(), &Inventory::example(&[], &[unrelated]));
        let names = BTreeSet::from_iter(shares.iter().map(|it| it["metadata"]["name"].as_str().unwrap()));
        assert!(names.len() == 3 && !names.contains("db"), "{names:?}");

        let (again, notes) = finish(drafts(), &Inventory::example(&[], &shares));
        assert!(again.is_empty() && notes.errors.is_empty());
        assert!(names.iter().all(|name| notes.warnings.iter().any(|it| it.contains(&format!("{name} makes these")))));
    }

    #[test]
    fn only_a_share_of_the_same_object_that_reaches_every_target_has_done_the_job() {
        let run = |source: &str, target: &str| {
            let mut spec = draft(source, &[]).spec;
            spec.targets.included_namespaces = [target.to_owned()].into_iter().collect();
            let inventory = Inventory::example(&["a", "b", "c"], &[json!(Share::new("db", spec))]);
            let (objects, notes) = finish(vec![Draft { needs_source: true, ..draft("infra", &[]) }], &inventory);
            (objects.len(), notes.errors.concat())
        };
        assert_eq!([run("infra", "*"), run("other", "*")], [(0, String::new()), (2, String::new())]);
        assert!(run("infra", "a").1.contains("but not in namespaces b, c"));
    }

    #[test]
    fn a_new_source_overwrites_nothing() {
        let run = |standing: Value| {
            let draft = Draft { needs_source: true, ..draft("infra", &[]) };
            finish(vec![draft], &Inventory::example(&[], &[db("infra", standing)]))
        };
        assert_eq!(run(json!({})).0.len(), 2);
        let (objects, notes) = run(json!({"data": {"A": "Mg=="}}));
        assert!(objects.is_empty() && notes.errors[0].contains("would overwrite Secret infra/db"));
    }
}
