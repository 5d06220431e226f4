//! An image registry on loopback that demands a password.

use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::json;

use super::Image;
use crate::{Port, Process, Workdir, fetch, output};

const USER: &str = "robot";
const PASSWORD: &str = "sandbox";

/// A running registry.
pub struct Registry {
    _process: Process,
    port: Port,
    workdir: Arc<Workdir>,
}

impl Registry {
    pub(super) fn start(workdir: &Arc<Workdir>) -> Result<Self> {
        let port = Port::reserve()?;
        let passwords = output(workdir.command("htpasswd").args(["-Bbn", USER, PASSWORD]))?;
        let config = json!({
            "version": 0.1,
            "http": {"addr": port.address()},
            "storage": {"filesystem": {"rootdirectory": workdir.fresh("registry")}},
            "auth": {"htpasswd": {"realm": "sandbox", "path": workdir.write("htpasswd", passwords)?}},
        });
        let mut command = workdir.command("docker-registry");
        command.arg("serve").arg(workdir.write("registry.json", config.to_string())?);
        let process = Process::spawn(workdir, "registry", command)?;
        process.wait_until("demanding a password", || {
            let (status, _) = fetch(port.address(), "/v2/")?;
            ensure!(status == 401, "it answers {status}");
            Ok(())
        })?;
        Ok(Self { _process: process, port, workdir: workdir.clone() })
    }

    /// Pushes an image, and returns the name by which a Pod pulls it.
    pub fn push(&self, name: &str, image: &Image) -> Result<String> {
        let name = format!("{name}:latest");
        self.copy(&format!("docker-archive:{}", image.save(&self.workdir, &name)?.display()), &name)
    }

    /// The same for an image that is named as skopeo names them, such as `oci-archive:FILE`.
    pub fn copy(&self, source: &str, name: &str) -> Result<String> {
        let reference = format!("{}/{name}", self.port.address());
        let mut skopeo = self.workdir.command("skopeo");
        skopeo.args([
            "copy",
            "--all",
            "--insecure-policy",
            "--dest-tls-verify=false",
            &format!("--dest-creds={USER}:{PASSWORD}"),
        ]);
        output(skopeo.args([source, &format!("docker://{reference}")]))?;
        Ok(reference)
    }

    /// The `.dockerconfigjson` of a pull secret for it.
    pub fn docker_config(&self) -> String {
        json!({"auths": {self.port.address().to_string(): {"username": USER, "password": PASSWORD}}}).to_string()
    }
}
