// What Gradio runs once it has drawn the page's markup. It is the body of a function of `element` and `props`.

// biome-ignore-all lint/correctness/noUndeclaredVariables: Gradio passes those two

/**
 * The page needs a window to itself, for its styles, its keys and its address. So on another site it goes in a frame.
 * @param {string} address
 * @param {string | null} theme
 */
function showInFrame(address, theme) {
  const url = new URL(address, document.baseURI);
  if (!url.pathname.endsWith("/")) url.pathname += "/";
  if (theme) url.searchParams.set("__theme", theme);
  const frame = Object.assign(document.createElement("iframe"), {
    src: url.href,
    title: "specviz",
    allow: "clipboard-write; fullscreen",
    style: "display: block; width: 100%; height: min(800px, 90vh); border: 0",
  });
  element.replaceChildren(frame);
}

/** The styles arrive switched off, since Gradio also copies them into any site that embeds the app. */
async function showHere() {
  document.getElementById("specviz-styles").removeAttribute("media");
  // The browser knows the app's public address, which a proxy may keep from the server.
  const root = new URL(".", document.baseURI).href.slice(0, -1);
  const { mount } = await import(`${root}/specviz/static/hosts/gradio.js`);
  mount({ ...props.value, root });
}

const app = element.closest("gradio-app");
const embedded = app?.getAttribute("space") || app?.getAttribute("src"); // either is an address, or a Space's name
if (embedded) showInFrame(props.value.space ?? embedded, app.getAttribute("theme_mode"));
else showHere();
