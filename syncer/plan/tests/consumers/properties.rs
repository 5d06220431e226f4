//! Random edits, good and bad, against a controller that replaces one Pod at a time.

use std::collections::BTreeMap;

use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

/// Pods crash on this content, or any above it.
const BAD: u8 = 3;
const WORKLOADS: usize = 4;
const REPLICAS: usize = 2;

#[derive(Clone, Debug)]
enum Step {
    /// A new revision; content 0 is a rollback.
    Edit(u8),
    Plan,
    /// The controller of this workload replaces a Pod, if it can.
    Roll(usize),
    /// The kubelet finds this workload's starting Pods ready, or crashed.
    Boot(usize),
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        1 => (0..=BAD + 1).prop_map(Step::Edit),
        3 => Just(Step::Plan),
        5 => (0..WORKLOADS).prop_map(Step::Roll),
        5 => (0..WORKLOADS).prop_map(Step::Boot),
    ]
}

struct World {
    apps: Apps,
    /// Since the last edit.
    restarts: BTreeMap<Key, u32>,
}

fn workload(index: usize) -> String {
    format!("{} app{index}", ["Deployment", "StatefulSet"][index % 2])
}

fn content_of(pod: &Pod) -> Option<Digest> {
    pod.use_of(SHARE)?.digest
}

impl World {
    fn new(limit: usize) -> Self {
        let mut apps = Apps::new();
        (apps.settings().limit, apps.settings().deadline) = (limit, Duration::from_secs(86_400));
        (0..WORKLOADS).for_each(|index| apps.deploy(&workload(index), REPLICAS));
        Self { apps, restarts: BTreeMap::new() }
    }

    fn take(&mut self, step: &Step) {
        let apps = &mut self.apps;
        apps.now += 2;
        match *step {
            Step::Edit(content) if content == apps.content => {}
            Step::Edit(content) => {
                apps.edit(content);
                self.restarts.clear();
            }
            Step::Plan => {
                let plan = apps.plan();
                assert!(plan == Plan::default() || apps.survey().has_work());
                plan.restarts.iter().for_each(|it| *self.restarts.entry(it.key.clone()).or_default() += 1);
                apps.carry_out(plan);
            }
            Step::Roll(index) => self.roll(&workload(index)),
            Step::Boot(index) => {
                for pod in
                    apps.pods(&workload(index)).to_vec().into_iter().filter(|it| it.readiness == Readiness::Starting)
                {
                    let readiness =
                        if content_of(&pod) < Some(digest(BAD)) { Readiness::Ready } else { Readiness::Crashed };
                    apps.report(&workload(index), usize::from(pod.name.ends_with('1')), readiness);
                }
            }
        }
    }

    fn is_old(&self, pod: &Pod) -> bool {
        pod.marked_at != self.apps.workload(&pod.owner.to_string()).mark.map(|mark| mark.at.0)
    }

    /// A StatefulSet waits for any unready Pod. A Deployment replaces an old one.
    fn roll(&mut self, owner: &str) {
        let pod = |index: usize| self.apps.pods(owner).iter().find(|pod| pod.name.ends_with(&format!("-{index}")));
        let is_ready = |pod: &Pod| pod.readiness == Readiness::Ready;
        let all_ready = self.apps.pods(owner).iter().all(is_ready);
        let may_go = |pod: &Pod| self.is_old(pod) && (all_ready || (!is_ready(pod) && owner.starts_with("Deployment")));
        if let Some(index) = (0..REPLICAS).find(|index| pod(*index).is_none_or(may_go)) {
            self.apps.start(owner, index, Readiness::Starting);
        }
    }

    fn check(&self) {
        let (survey, apps) = (self.apps.survey(), &self.apps);
        assert_eq!(survey.counts().total as usize, WORKLOADS);
        assert!(self.restarts.values().all(|count| *count == 1), "one change, one restart: {:?}", self.restarts);
        for (key, finding) in survey.findings() {
            assert!(finding.state != State::Excused, "only the content ever breaks {key}");
            assert!(apps.content < BAD || finding.state != State::Ready, "{key} passed bad content");
        }
        let has_old_pods = |index: &usize| apps.pods(&workload(*index)).iter().any(|pod| self.is_old(pod));
        assert!((0..WORKLOADS).filter(has_old_pods).count() <= apps.copy.settings.limit, "the cap is exceeded");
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
        for owner in (0..WORKLOADS).map(workload) {
            prop_assert!(world.apps.pods(&owner).iter().all(|pod| content_of(pod) == Some(digest(last))));
            prop_assert_eq!(world.apps.finding(&owner).state, State::Ready);
        }
        prop_assert_eq!(world.apps.plan(), Plan::default());
    }
}
