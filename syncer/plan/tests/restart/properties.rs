//! Random edits, good and bad, against a controller that replaces one Pod at a time.

use std::collections::BTreeMap;

use podshare_plan::restart::Standing;
use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

/// Pods never become ready on this content, or any above it.
const BAD: u8 = 3;
const WORKLOADS: usize = 4;
const REPLICAS: usize = 2;

#[derive(Clone, Debug)]
enum Step {
    /// A new revision; content 0 is a rollback.
    Edit(u8),
    /// Somebody annotates the copy.
    Touch,
    Plan,
    /// The controller of this workload replaces a Pod, if it can.
    Roll(usize),
    /// The kubelet readies this workload's Pods, if they can run.
    Boot(usize),
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        1 => (0..=BAD + 1).prop_map(Step::Edit),
        1 => Just(Step::Touch),
        3 => Just(Step::Plan),
        5 => (0..WORKLOADS).prop_map(Step::Roll),
        5 => (0..WORKLOADS).prop_map(Step::Boot),
    ]
}

struct World {
    consumers: Consumers,
    limit: usize,
    now: i64,
    content: u8,
    edited: i64,
    written: String,
    /// Since the last edit.
    restarts: BTreeMap<Owner, u32>,
}

fn workload(index: usize) -> Owner {
    owner(["Deployment", "StatefulSet"][index % 2], &format!("app{index}"))
}

impl World {
    fn new(limit: usize) -> Self {
        let mut consumers = Consumers::default();
        (0..WORKLOADS).for_each(|index| consumers.deploy(&workload(index), REPLICAS));
        Self { consumers, limit, now: 100, content: 0, edited: 100, written: String::new(), restarts: BTreeMap::new() }
    }

    fn copy(&self) -> Current<'_> {
        Current { version: &self.written, since: at(self.edited), ..copy(self.content) }
    }

    fn take(&mut self, step: &Step) {
        self.now += 1;
        match *step {
            Step::Edit(content) => {
                (self.content, self.edited, self.written) = (content, self.now, self.now.to_string());
                self.restarts.clear();
            }
            Step::Touch => self.written = self.now.to_string(),
            Step::Plan => {
                let claims = [claim(&self.consumers, self.copy(), self.limit)];
                let actions = plan(&claims, self.now);
                assert!(actions.is_empty() || claims[0].is_busy());
                for action in &actions {
                    match action {
                        Action::Restart { owner, .. } => *self.restarts.entry(owner.clone()).or_default() += 1,
                        Action::Delete { pod, .. } => assert!(!self.consumers.pods[pod.as_str()].ready),
                    }
                }
                self.consumers.carry_out(&actions);
            }
            Step::Roll(index) => self.roll(&workload(index)),
            Step::Boot(index) => {
                let pods = self.consumers.pods.values_mut().filter(|pod| pod.owner == workload(index));
                for pod in pods.filter(|pod| !pod.ready && pod.digest(SHARE) < Some(Some(digest(BAD)))) {
                    (pod.ready, pod.starting, pod.since) = (true, false, at(self.now));
                }
            }
        }
        for (owner, workload) in &mut self.consumers.workloads {
            workload.short = self.consumers.pods.values().filter(|pod| pod.owner == *owner).count() < REPLICAS;
        }
        self.consumers.report();
        for workload in self.consumers.workloads.values_mut() {
            workload.rolled_out &= !workload.short;
        }
    }

    /// A StatefulSet waits for any unready Pod. A Deployment replaces an old one.
    fn roll(&mut self, owner: &Owner) {
        let pod = |index: usize| self.consumers.pods.get(&*format!("{}-{index}", owner.name));
        let is_old = |pod: &Pod| pod.marked_at != self.consumers.workloads[owner].marked_at();
        let all_ready = (0..REPLICAS).filter_map(pod).all(|pod| pod.ready);
        let may_go = |pod: &Pod| is_old(pod) && (all_ready || (!pod.ready && &*owner.kind == "Deployment"));
        if let Some(index) = (0..REPLICAS).find(|index| pod(*index).is_none_or(|pod| may_go(pod))) {
            self.consumers.start(owner, index, self.content, false, self.now);
        }
    }

    fn check(&self) {
        let findings = self.consumers.survey(&self.copy());
        assert_eq!(findings.len(), WORKLOADS);
        assert!(self.restarts.values().all(|count| *count == 1), "one change, one restart: {:?}", self.restarts);
        for finding in &findings {
            assert!(!finding.broken, "only the content ever breaks {}", finding.owner);
            assert!(self.content < BAD || finding.standing != Standing::Done, "{} passed bad content", finding.owner);
        }
        let has_old_pods = |(owner, workload): &(&Owner, &Workload)| {
            self.consumers.pods.values().any(|pod| pod.owner == **owner && pod.marked_at != workload.marked_at())
        };
        assert!(self.consumers.workloads.iter().filter(has_old_pods).count() <= self.limit, "the cap is exceeded");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 150, ..Default::default() })]

    #[test]
    fn bad_content_never_passes_and_good_content_arrives_with_one_restart_within_the_cap(
        steps in prop::collection::vec(step(), 0..80),
        limit in 1..=WORKLOADS,
        last in 0..BAD,
    ) {
        let mut world = World::new(limit);
        let round = || (0..WORKLOADS).flat_map(|index| [Step::Plan, Step::Roll(index), Step::Boot(index)]);
        let calm = (0..WORKLOADS * (REPLICAS + 1)).flat_map(|_| round());
        for step in steps.into_iter().chain([Step::Edit(last)]).chain(calm) {
            world.take(&step);
            world.check();
        }
        prop_assert!(world.consumers.pods.values().all(|pod| pod.ready && pod.digest(SHARE) == Some(Some(digest(last)))));
        prop_assert!(world.consumers.survey(&world.copy()).iter().all(|finding| finding.standing == Standing::Done));
        prop_assert_eq!(plan(&[claim(&world.consumers, world.copy(), limit)], world.now), []);
    }
}
