//! Packs local programs into container images, with no engine and no base image.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::tools::sha256;
use crate::{Tools, Workdir, output, repository};

/// An image of one layer.
pub struct Image {
    /// Pairs of a path on this machine and a path in the image.
    files: Vec<(PathBuf, PathBuf)>,
    config: Value,
}

impl Image {
    /// What the Dockerfile makes of `binary`: its user and entry point, and the C library beside it.
    pub fn podshare(binary: &Path) -> Result<Self> {
        let dockerfile = fs::read_to_string(repository().join("Dockerfile"))?;
        let instruction = |name: &str| {
            let found = dockerfile.lines().rev().find_map(|line| line.strip_prefix(name));
            found.map(str::trim).with_context(|| format!("the Dockerfile has no {name}"))
        };
        let entry_point: [String; 1] = serde_json::from_str(instruction("ENTRYPOINT")?)?;
        let config = json!({"User": instruction("USER")?, "Entrypoint": entry_point});
        Self { files: Vec::new(), config }.with_file(binary, &entry_point[0])
    }

    /// Adds a program from `PATH` as `/NAME`.
    pub fn with(self, program: &str) -> Result<Self> {
        self.with_file(&Tools::on_path().path(program)?, &format!("/{program}"))
    }

    /// Adds a program, and the libraries that it needs.
    fn with_file(mut self, program: &Path, target: &str) -> Result<Self> {
        let libraries = output(Command::new("ldd").arg(program))?;
        let libraries = libraries.split_whitespace().filter(|word| word.starts_with('/'));
        self.files.extend(libraries.map(|path| (path.into(), path.into())));
        self.files.push((program.to_owned(), target.into()));
        Ok(self)
    }

    /// A static busybox that runs a shell script.
    pub fn shell(script: &str) -> Result<Self> {
        let files = vec![(Tools::on_path().path("busybox")?, "/busybox".into())];
        Ok(Self { files, config: json!({"Entrypoint": ["/busybox", "sh", "-c", script]}) })
    }

    /// Writes the archive that `docker save` would.
    pub(super) fn save(&self, workdir: &Workdir, name: &str) -> Result<PathBuf> {
        let layer = pack(workdir, &self.files)?;
        let config = json!({
            "os": "linux",
            "architecture": if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" },
            "config": self.config,
            "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", sha256(&layer)?)]},
        });
        let manifest = json!([{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]);
        let json = |name: &str, value: Value| anyhow::Ok((workdir.write(name, value.to_string())?, name.into()));
        pack(workdir, &[(layer, "layer.tar".into()), json("config.json", config)?, json("manifest.json", manifest)?])
    }
}

fn pack(workdir: &Workdir, files: &[(PathBuf, PathBuf)]) -> Result<PathBuf> {
    let path = workdir.fresh("archive.tar");
    let mut archive = tar::Builder::new(File::create(&path)?);
    // Files belong to root and can be read by all, whatever the umask was.
    archive.mode(tar::HeaderMode::Deterministic);
    archive.sparse(false);
    for (source, target) in files {
        archive.append_path_with_name(source, target.strip_prefix("/").unwrap_or(target))?;
    }
    archive.finish()?;
    Ok(path)
}
