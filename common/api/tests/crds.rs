//! The committed CRDs are the ones that the Rust types generate. `UPDATE=1` rewrites them.

use std::{env, fs, path::Path};

use kube::CustomResourceExt;
use podshare_api::{FleetShare, Share};

#[test]
fn the_committed_crds_match_the_types() {
    for (file, crd) in [("shares.yaml", Share::crd()), ("fleetshares.yaml", FleetShare::crd())] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../manifests/chart/files").join(file);
        let yaml = serde_saphyr::to_string(&crd).unwrap();
        let generated = format!("# Generated from common/api/ by `UPDATE=1 cargo test -p podshare-api`.\n{yaml}");
        if env::var_os("UPDATE").is_some() {
            fs::write(&path, &generated).unwrap();
        }
        let committed = fs::read_to_string(&path).unwrap();
        assert!(committed == generated, "{file} is out of date; run `UPDATE=1 cargo test -p podshare-api`");
    }
}
