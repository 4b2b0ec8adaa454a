//! The HTML report in Chromium: light and dark, wide and narrow, with children that write HTML.

use std::process::Command;

use muster_testkit::{Lab, bash, call, say};
use serde_json::{Value, json};

use crate::isolation::{isolated, must};
use crate::support::complete;

const HOSTILE: &str =
    r#"</pre></title><script>document.title='run'</script><img src=x onerror="document.title='run'">"#;

#[test]
fn the_page_reads_well_in_both_themes_and_a_childs_text_stays_text() {
    isolated(&["chromium-headless-shell", "fonts-dejavu-core"], || {
        let lab = Lab::new();
        let answer = format!("{HOSTILE}\n\n![a](http://127.0.0.1/a.png) [b](javascript:1)\n\n{}", "w".repeat(500));
        let write = call("write", json!({"path": "<b>.html", "content": HOSTILE}));
        lab.model.on("WORK", [write, bash("cat '<b>.html'; false"), say(answer)]);
        let step = json!({"task": format!("WORK {HOSTILE}"), "label": HOSTILE, "worktree": true, "acceptance": {"verify": ["true"]}});
        complete(lab.run(json!({"tasks": [step, step], "concurrency": 1})));
        lab.muster(&["report", "--html", "run.html"]).exited(0);

        let harness = lab.write("harness.html", include_str!("browser.html"));
        let mut browser = Command::new("/usr/lib/chromium/chromium-headless-shell");
        // The test runs as root, in namespaces of its own.
        browser.args(["--no-sandbox", "--disable-gpu", "--allow-file-access-from-files", "--dump-dom"]);
        browser.arg(format!("--user-data-dir={}", lab.root.join("profile").display())).arg(harness);
        let dom = must(browser.env("HOME", &lab.home));
        let found = dom.split_once("<output>").and_then(|(_, rest)| rest.split_once("</output>")).unwrap().0;
        let pages: Vec<Value> = serde_json::from_str(found).unwrap();

        assert_eq!(pages.len(), 3);
        assert_ne!(pages[0]["background"], pages[1]["background"]);
        for page in pages {
            assert_eq!((&page["activeElements"], &page["isTitleChanged"]), (&json!(0), &json!(false)), "{page}");
            assert_eq!((&page["showsTheText"], &page["overflows"]), (&json!(true), &json!(false)), "{page}");
            assert!(page["lowestContrast"].as_f64().unwrap() >= 4.5, "{page}");
            assert_eq!(page["bars"], json!(["check", "model", "overhead", "queued", "tool"]), "{page}");
            assert_eq!(page["openTranscripts"], json!([0, 1]), "a click on the timeline opens one: {page}");
        }
    });
}
