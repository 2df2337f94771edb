// Every text goes into the page as a text node, never as markup.
"use strict";

const PAGE_SIZE = 25;
const byId = (id) => document.getElementById(id);
const { videos, texts } = JSON.parse(byId("archive").textContent);
let words = [];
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
const folded = (text) => text.normalize().toLowerCase();

function marked(text) {
  if (!words.length) return [text];
  const pattern = words.map((word) => word.replace(/[.*+?^${}()|[\]\\]/g, "\\$&")).join("|");
  return text.split(new RegExp(`(${pattern})`, "i")).map((part, at) => (at % 2 ? element("mark", "", part) : part));
}

function searchable(step) {
  const numbers = byId("everything").checked ? [step.caption, step.heard, ...step.next] : [step.caption];
  return numbers.map((number) => texts[number]).join("\n");
}

const matches = (step) => words.some((word) => folded(searchable(step)).includes(word));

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
    element("p", "caption", ...marked(caption || "(no caption)")),
    texts[step.heard] && element("small", "", "Heard: ", ...marked(texts[step.heard])),
  );
  const proposals = step.next.map((number) => element("li", "", ...marked(texts[number])));
  const next = proposals.length && element("div", "next", element("small", "", "Next"), element("ul", "", ...proposals));
  return element("li", "", element("div", "step", picture, about), next);
}

function body(video) {
  return [
    element("p", "note", `${video.path} · ${video.boundaries} step boundaries`),
    video.ingredients && element("p", "note", "Ingredients: ", ...marked(video.ingredients)),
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

function search() {
  words = folded(byId("query").value).split(/\s+/).filter(Boolean);
  const depth = byId("everything").checked ? "allText" : "mainText";
  found = videos.filter((video) =>
    words.every((word) => {
      video[depth] ??= folded([video.name, video.ingredients, ...video.steps.map(searchable)].join("\n"));
      return video[depth].includes(word);
    }),
  );
  const of = words.length ? `${found.length.toLocaleString("en")} of ` : "";
  byId("count").textContent = of + plural(videos.length, "video");
  byId("videos").replaceChildren();
  showMore();
}

byId("query").oninput = byId("everything").onchange = search;
byId("more").onclick = showMore;
search();
