// The result, as of the round on screen: the one speedup, and how far each decoder has got in the same time.

import { el, ref } from "../dom/elements.js";
import { plural, seconds } from "../model/format.js";
import { measure } from "../model/run.js";
import { sameness, scope, speedupName } from "../model/words.js";

/** How many tokens plain decoding had written when the rounds played so far were done. */
export function plainProgress({ run, played }) {
  let left = measure(played).seconds;
  const passes = run.rounds.flatMap((round) => round.plain_token_seconds ?? []);
  const unfinished = passes.findIndex((time) => {
    left -= time;
    return left < 0;
  });
  return unfinished < 0 ? passes.length : unfinished;
}

function headline({ speedup, estimated, plainSeconds, isPlain }, played) {
  if (isPlain) return ["Plain decoding", "one token a pass, nothing drafted"];
  if (!played.length) return ["–", "speedup over plain decoding"];
  if (Number.isNaN(plainSeconds)) return ["Not timed", "no speedup without the baseline"];
  if (Number.isNaN(speedup)) return ["No one speedup", "the run moved to another device"];
  const claim = speedup < 1 ? "as fast as plain decoding (slower)" : "faster than plain decoding";
  return [speedupName({ speedup, estimated }), estimated ? `${claim}, estimated` : claim];
}

function showLane(name, share, note) {
  ref(name).querySelector("i").style.width = `${100 * share}%`;
  ref(name).querySelector("span").textContent = note;
}

export function setUpResult(player) {
  player.watch(() => player.standing, render);

  function render() {
    const { run, played, finished } = player;
    const [figures, all] = [measure(played), measure(run.rounds)];
    const isPlain = played.length ? figures.isPlain : all.isPlain;
    const [figure, claim] = headline({ ...figures, isPlain }, played);
    ref("result").dataset.outcome = !figures.speedup || isPlain ? "none" : figures.speedup < 1 ? "loss" : "gain";
    const [, hedge, rest] = figure.match(/^(about )?(.*)/);
    ref("speedup").replaceChildren(...(hedge ? [el("small", {}, hedge)] : []), rest);
    ref("result").classList.toggle("estimated", Boolean(hedge));
    ref("claim").textContent = claim;
    ref("scope").textContent = played.length && !isPlain ? `, ${scope(player)}` : "";
    ref("match").textContent = played.length && !isPlain ? sameness(figures) : "";

    const length = Math.max(run.streaming ? run.trace.settings.max_new_tokens : all.tokens, 1);
    const progress = (tokens, passes) => `${plural(tokens, "token")} in ${plural(passes, "pass")}`;
    const duration = (time) => (all.estimated ? `about ${time.toFixed(1)} s` : seconds(time));
    const total = (time) => `${plural(all.tokens, "token")} in ${duration(time)}`;
    showLane(
      "oursLane",
      figures.tokens / length,
      finished ? total(all.seconds) : progress(figures.tokens, played.length),
    );
    ref("oursLane").classList.toggle("plain", isPlain);
    ref("oursLane").querySelector("b").textContent = isPlain ? "Plain" : "Speculative";

    const plain = plainProgress(player);
    const behind = `${plain} by then; all in ${duration(all.plainSeconds)}`;
    const unfinished = finished ? behind : progress(plain, plain);
    showLane(
      "plainLane",
      plain / length,
      run.ended && plain && plain === all.tokens ? total(all.plainSeconds) : unfinished,
    );
    ref("plainLane").hidden = isPlain || Number.isNaN(all.plainSeconds);
  }
}
