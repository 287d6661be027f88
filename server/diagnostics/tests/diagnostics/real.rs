//! Every built-in server, for real.

use tiller_diagnostics::{Report, Setup};

use crate::project::{AMPLE, Project, with};

async fn typescript(setup: Setup) {
    let old_errors = "missing();\n".repeat(100);
    let legacy = format!("export {{}};\n{old_errors}let above;\nlet below;\n{old_errors}");
    let project = Project::new(
        setup,
        &[
            ("tsconfig.json", r#"{ "compilerOptions": { "strict": true, "noEmit": true } }"#),
            ("src/math.ts", "export function double(n: number) { return n * 2; }\n"),
            ("app/main.ts", "import { double } from '../src/math';\nconst old: string = 1;\ndouble(2);\n"),
            ("app/private.ts", "import { double } from '../src/math';\ndouble(2);\n"),
            (".clineignore", "private.ts\n"),
            ("src/legacy.ts", &legacy),
            ("src/one.ts", "export const twin = 1;\n"),
            ("src/two.ts", "export const twin = 2;\n"),
        ],
    );
    let broken = "export function double(n: string) { return n * 2; }\n";
    project.check("src/math.ts", broken, &["app/main.ts:3", "src/math.ts:1"]).await;
    project.check("src/math.ts", &broken.replace("n * 2", "n + n"), &[]).await;
    assert_eq!(project.outstanding().await, ["app/main.ts:3"]);

    let shifted = format!("// One.\n// Two.\n{}", legacy.replace("let below;", "missing();\nlet below;"));
    project.check("src/legacy.ts", &shifted, &["src/legacy.ts:105"]).await;

    let new = project.check("src/new.ts", "export const four = double('2');\n", &["src/new.ts:1"]).await;
    let fixed = project.fixed(&new).await.unwrap();
    assert!(fixed.starts_with("import { double } from"), "{fixed}");
    project.check("src/new.ts", &fixed, &[]).await;

    let ambiguous_and_misspelt = "export const first = twin;\nexport const second = firts;\n";
    let new = project.check("src/new.ts", ambiguous_and_misspelt, &["src/new.ts:1", "src/new.ts:2"]).await;
    assert_eq!(project.fixed(&new).await, None);

    project.write("src/math.ts", "export function double(n: number) { return n; }\n");
    project
        .check("app/main.ts", "import { double } from '../src/math';\ndouble(3);\ndouble('3');\n", &["app/main.ts:3"])
        .await;
}

#[tokio::test]
async fn typescript_language_server() {
    typescript(with(&["typescript-language-server"])).await;
}

#[tokio::test]
async fn typescript_7() {
    typescript(with(&["tsc"])).await;
}

#[tokio::test]
async fn rust_analyzer() {
    let library = "mod math;\npub fn four() -> u32 {\n    math::double(2)\n}\npub fn old() -> u32 {\n    \"old\"\n}\n";
    let math = "pub fn double(n: u32) -> u32 {\n    n * 2\n}\n";
    let manifest = "[package]\nname = \"demo\"\nversion = \"0.1.0\"\nedition = \"2024\"\n[workspace]\n";
    let project = Project::new(
        with(&["rust-analyzer"]),
        &[("Cargo.toml", manifest), ("src/lib.rs", library), ("src/math.rs", math)],
    );
    project
        .check("src/math.rs", "pub fn double(n: &str) -> u32 {\n    n\n}\n", &["src/lib.rs:3", "src/math.rs:2"])
        .await;
    // This has the project loaded again, in which the old error must not pass for new.
    project.check("Cargo.toml", &manifest.replace("0.1.0", "0.2.0"), &[]).await;
    project.check("src/math.rs", math, &[]).await;
    assert!(project.outstanding().await.is_empty());

    let unimported = format!("{library}pub fn set(_: BTreeSet<u8>) -> u32 {{\n    double(1)\n}}\n");
    let new = project.check("src/lib.rs", &unimported, &["src/lib.rs:8", "src/lib.rs:9"]).await;
    let fixed = project.fixed(&new).await.unwrap();
    assert!(fixed.contains("use std::collections::BTreeSet;"), "{fixed}");
    project.check("src/lib.rs", &fixed, &[]).await;

    let left = project.diagnostics.outstanding(&project.workspace, AMPLE).await;
    let fixed = project.fixed(&left).await.unwrap();
    assert!(fixed.contains("math::double;"), "{fixed}");
    project.check("src/lib.rs", &fixed, &[]).await;
    assert!(project.outstanding().await.is_empty());
}

#[tokio::test]
async fn cargo_places_errors_of_members_and_of_macros() {
    let main = "fn main() {\n    let _ = \"𝄞\";\n}\n";
    let project = Project::new(
        with(&["rust-analyzer"]),
        &[
            ("Cargo.toml", "[workspace]\nmembers = [\"app\"]\nresolver = \"3\"\n"),
            ("app/Cargo.toml", "[package]\nname = \"app\"\nedition = \"2024\"\n"),
            ("app/src/main.rs", main),
        ],
    );
    let broken = main.replace("\";", "\"; assert_eq!(main, 1);");
    let Report { new, .. } = project.edit_within(AMPLE, "app/src/main.rs", &broken).await;
    let found = new.iter().find(|it| it.code.as_deref() == Some("E0369")).unwrap_or_else(|| panic!("{new:#?}"));
    assert_eq!(found.path, project.path("app/src/main.rs"));
    assert_eq!((found.range.start.line, found.range.start.character), (1, 18));
}

#[tokio::test]
async fn pyright_with_ruff() {
    let project = Project::new(
        with(&["pyright-langserver", "ruff"]),
        &[
            ("pyproject.toml", "[tool.ruff.lint]\nselect = [\"F\"]\n"),
            ("maths.py", "def double(n: int):\n    return n * 2\n"),
            ("main.py", "from maths import double\nold: str = 1\ndouble(2)\n"),
        ],
    );
    // Both servers see the unknown name, only ruff the unused import, and only pyright the call.
    let broken = "import os\ndef double(n: str):\n    return unknown\n";
    project.check("maths.py", broken, &["main.py:3", "maths.py:3", "maths.py:1"]).await;

    project.check("extra.py", "VALUE = 1\n", &[]).await;

    project.check("main.py", "from extra import VALUE\nprint(VALUE)\n", &[]).await;
    let current = project.diagnostics.current(&project.workspace, &[project.path("maths.py")], AMPLE).await;
    assert_eq!(project.places(&current), ["maths.py:3", "maths.py:1"]);
}

#[tokio::test]
async fn gopls() {
    let project = Project::new(
        with(&["gopls"]),
        &[
            ("go.mod", "module demo\n\ngo 1.22\n"),
            ("maths/maths.go", "package maths\n\nfunc Double(n int) int { return n * 2 }\n"),
            ("main.go", "package main\n\nimport \"demo/maths\"\n\nfunc main() { maths.Double(2) }\n"),
        ],
    );
    let broken = "package maths\n\nfunc Double(n string) int { return n }\n";
    project.check("maths/maths.go", broken, &["main.go:5", "maths/maths.go:3"]).await;

    let new = project.check("four.go", "package main\n\nvar Four = maths.Double(\"2\")\n", &["four.go:3"]).await;
    assert!(project.fixed(&new).await.unwrap().contains("import \"demo/maths\""));
}

#[tokio::test]
async fn clangd() {
    let project = Project::new(
        with(&["clangd"]),
        &[
            ("compile_flags.txt", "-xc\n"),
            ("maths.h", "int twice(int n);\n"),
            ("main.c", "#include \"maths.h\"\nint old = gone;\nint main(void) { return twice(2); }\n"),
        ],
    );
    project.check("maths.h", "int twice(int n, int m);\nunknown x;\n", &["main.c:1", "main.c:3", "maths.h:2"]).await;
    project.check("maths.h", "int twice(int n);\n", &[]).await;
    assert!(project.outstanding().await.is_empty());
}

#[tokio::test]
async fn eslint() {
    let project = Project::new(
        with(&["vscode-eslint-language-server"]),
        &[
            ("eslint.config.mjs", "export default [{ rules: { 'no-debugger': 'error' } }];\n"),
            ("main.js", "debugger;\n"),
        ],
    );
    let new = project.check("main.js", "let a;\ndebugger;\nif (a) { debugger; }\n", &["main.js:3"]).await;
    assert_eq!(project.fixed(&new).await, None);
}
