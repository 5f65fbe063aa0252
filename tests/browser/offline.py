"""The whole page with no server, for checks of what the page itself does."""

from specviz.player import export
from specviz.system.assets import SMALL_MODEL

# Its model is ready at once, and it is never asked for a run.
_MOUNT_WITH_A_SOURCE = """import { Observable } from "specviz/model/observable.js";
const model = "MODEL";
const source = Object.assign(new Observable(), {
    connection: "ok",
    offer: { models: [model], kinds: ["prepare", "run"], limits: { max_prompt_tokens: 2048, max_new_tokens: 256 } },
    async *work() {
        yield { type: "ready", model, hardware: "a CPU", dtype: "float32", drafters: ["heads"], layers: 30, notes: [] };
    },
});
((config) => mount({ ...config, source }))(JSON.parse(""".replace("MODEL", SMALL_MODEL)


def lesson_address(folder, prompt_box=False):
    """The exported lesson. With a `prompt_box` it looks as the app and the site do."""
    page, path = export.lesson_page(), folder / f"lesson-{prompt_box}.html"
    path.write_text(page.replace("mount(JSON.parse(", _MOUNT_WITH_A_SOURCE) if prompt_box else page, encoding="utf-8")
    return path.as_uri()
