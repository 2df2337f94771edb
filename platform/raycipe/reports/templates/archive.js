// Every text goes into the page as a text node, never as markup.
"use strict";

const PAGE_SIZE = 25;
const byId = (id) => document.getElementById(id);
const { videos, texts } = JSON.parse(byId("archive").textContent);
let terms = []; // each is a list of words that must follow one another
let found = videos;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

function clock(seconds) {
  const time = new Date(Math.round(seconds) * 1000).toISOString().slice(14, 19);
  return seconds < 3599.5 ? time.replace(/^0/, "") : `${Math.floor(Math.round(seconds) / 3600)}:${time}`;
}

const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// In scripts that are written without spaces, a word may start at any character.
const UNSPACED = String.raw`\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}`;
const WORD = new RegExp(String.raw`[${UNSPACED}]\p{M}*|(?:(?![${UNSPACED}])[\p{L}\p{N}]\p{M}*)+`, "gu");
const folded = (text) => text.toLowerCase().normalize("NFD").replace(/[\u0300-\u036f]/g, "");
const wordsOf = (text) => folded(text).match(WORD) ?? [];
// With a space before every word, to find a term in a text is to find it from the start of a word.
const spaced = (words) => ` ${words.join(" ")}`;
const indexOf = (all) => all.map((text) => spaced(wordsOf(text))).join("\n");

function termsOf(query) {
  const parts = query.match(/["“”][^"“”]*["“”]?|[^\s,;"“”]+/g) ?? [];
  return parts.map(wordsOf).filter((words) => words.length);
}

function marked(text) {
  const places = terms.length ? [...text.matchAll(WORD)] : [];
  const words = places.map(([word]) => folded(word));
  const parts = [];
  let done = 0;
  places.forEach(({ index }, at) => {
    const term = terms.find((each) => spaced(words.slice(at, at + each.length)).startsWith(spaced(each)));
    if (!term || index < done) return;
    const last = places[at + term.length - 1];
    const end = last.index + last[0].length;
    parts.push(text.slice(done, index), element("mark", "", text.slice(index, end)));
    done = end;
  });
  return [...parts, text.slice(done)];
}

function textsOf(step, everything) {
  return (everything ? [step.caption, step.heard, ...step.next] : [step.caption]).map((number) => texts[number]);
}

const matches = (step) => terms.some((term) => indexOf(textsOf(step, byId("everything").checked)).includes(spaced(term)));

function videosFound(everything) {
  const kept = everything ? "wholeIndex" : "mainIndex";
  const index = (video) =>
    (video[kept] ??= indexOf([video.name, ...video.ingredients, ...video.steps.flatMap((step) => textsOf(step, everything))]));
  return videos.filter((video) => terms.every((term) => index(video).includes(spaced(term))));
}

function timeline(video, onPick) {
  const length = Math.max(video.duration, video.steps.at(-1)?.span[1] ?? 0) || 1;
  const bars = video.steps.map((step, index) => {
    const [start, end] = step.span;
    const share = (end - start) / length;
    const bar = element("span", matches(step) ? "match" : "", share > 0.04 && `${index + 1}`);
    Object.assign(bar.style, { left: `${(100 * start) / length}%`, width: `${100 * share}%` });
    bar.title = `${clock(start)} ${texts[step.caption]}`;
    bar.onclick = (event) => {
      event.preventDefault();
      onPick(index);
    };
    return bar;
  });
  return element("span", "timeline", ...bars);
}

function play(file, [start, end], place) {
  document.querySelector(".player")?.remove();
  const player = Object.assign(element("video", "player"), { controls: true, autoplay: true });
  player.onerror = () =>
    player.replaceWith(element("p", "note player", "It cannot be played: the file has moved, or this browser lacks its format."));
  player.src = `${file}#t=${start},${end}`;
  place.append(player);
}

function stepRow(step, video) {
  const caption = texts[step.caption];
  const picture = step.picture && Object.assign(new Image(), { src: `data:image/jpeg;base64,${step.picture}`, alt: "" });
  const sure = step.captionConfidence === null ? "" : `, in the caption ${step.captionConfidence.toFixed(2)}`;
  const onclick = () => play(video.file, step.span, about);
  const button = video.file && Object.assign(element("button", "play", "Play"), { type: "button", onclick });
  const about = element(
    "div",
    "",
    element("small", "", `${step.span.map(clock).join(" to ")} · confidence ${step.confidence.toFixed(2)}${sure}`),
    button,
    element("p", "caption", ...(caption ? marked(caption) : ["(no caption)"])),
    texts[step.heard] && element("small", "", "Heard: ", ...marked(texts[step.heard])),
  );
  const proposals = step.next.map((number) => element("li", "", ...marked(texts[number])));
  const next = proposals.length && element("div", "next", element("small", "", "Next"), element("ul", "", ...proposals));
  return element("li", "", element("div", "step", picture, about), next);
}

function body(video) {
  const label = video.guessed ? "Ingredients (guessed): " : "Ingredients: ";
  return [
    element("p", "note", `${video.path} · ${video.boundaries} step boundaries`),
    video.ingredients.length && element("p", "note", label, ...marked(video.ingredients.join(", "))),
    ...video.notes.map((number) => element("p", "note", texts[number])),
    element("ol", "steps", ...video.steps.map((step) => stepRow(step, video))),
  ].filter(Boolean);
}

function card(video, isOpen) {
  const details = element("details", "card video");
  const open = () => {
    if (details.children.length === 1) details.append(...body(video));
    details.open = true;
  };
  const pick = (index) => {
    open();
    details.querySelectorAll(".steps > li").forEach((row, at) => row.classList.toggle("picked", at === index));
    details.querySelector(".picked").scrollIntoView({ block: "nearest" });
  };
  const matching = video.steps.filter(matches);
  const preview = (matching.length ? matching : video.steps).slice(0, 4).map((step) => texts[step.caption]);
  details.append(
    element(
      "summary",
      "",
      element("b", "", ...marked(video.name)),
      element("span", "", `${clock(video.duration)} · ${plural(video.steps.length, "step")}`),
      timeline(video, pick),
      element("span", "preview", ...marked(preview.join(" · "))),
    ),
  );
  details.ontoggle = () => details.open && open();
  if (isOpen) open();
  return details;
}

function showMore() {
  const list = byId("videos");
  const first = list.children.length;
  list.append(...found.slice(first, first + PAGE_SIZE).map((video, at) => card(video, first + at === 0)));
  byId("more").hidden = list.children.length === found.length;
}

function noMatch() {
  const elsewhere = byId("everything").checked ? 0 : videosFound(true).length;
  return elsewhere ? `No match. Tick "next steps and speech too" to find ${plural(elsewhere, "video")}.` : "No match.";
}

function search() {
  terms = termsOf(byId("query").value);
  found = videosFound(byId("everything").checked);
  const of = terms.length ? `${found.length.toLocaleString("en")} of ` : "";
  byId("count").textContent = of + plural(videos.length, "video");
  byId("no-match").hidden = found.length > 0 || !terms.length;
  byId("no-match").textContent = byId("no-match").hidden ? "" : noMatch();
  byId("videos").replaceChildren();
  showMore();
}

byId("query").oninput = byId("everything").onchange = search;
byId("more").onclick = () => {
  const shown = byId("videos").children.length;
  showMore();
  byId("videos").children[shown].querySelector("summary").focus();
};
// After Back, the browser fills the box in again, later than this script runs and without an input event.
onpageshow = (event) => !event.persisted && byId("query").value && search();
search();
