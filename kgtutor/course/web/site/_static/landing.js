// Takes the reader to the place that they asked for: a search's match, or a link's section.
"use strict";

const PASSAGES = "h1, h2, h3, p, li:not(:has(p)), pre, tr, summary, dt";
const asked = new URLSearchParams(location.search);
const wordsOf = (text) => text.toLowerCase().match(/[\p{L}\p{N}_]+/gu) ?? [];

/** Sphinx finds a page, by words' stems. Here words as typed count for more, and the phrase most. */
function bestPassage(query) {
  const stemmer = new Stemmer();
  const stemsOf = (words) => words.map((word) => stemmer.stemWord(word));
  const shared = (some, others) => some.filter((each) => others.includes(each)).length;
  const wanted = wordsOf(query);
  let [best, most] = [null, 0];
  for (const passage of document.querySelector("article").querySelectorAll(PASSAGES)) {
    const words = wordsOf(passage.textContent);
    const phrase = ` ${words.join(" ")} `.includes(` ${wanted.join(" ")} `);
    const score = shared(stemsOf(wanted), stemsOf(words)) + shared(wanted, words) / 2 + phrase;
    if (score > most) [best, most] = [passage, score];
  }
  return best;
}

/** Figures and maths push the place down as they arrive. Follow it, until the reader moves. */
function follow(scroll) {
  const observer = new ResizeObserver(scroll);
  observer.observe(document.querySelector("article"));
  for (const move of ["wheel", "pointerdown", "keydown", "hashchange"]) {
    addEventListener(move, () => observer.disconnect());
  }
}

function land() {
  const named = document.getElementById(decodeURIComponent(location.hash.slice(1)));
  if (named) return follow(() => named.scrollIntoView({ behavior: "instant" }));
  const passage = asked.get("highlight") && bestPassage(asked.get("highlight"));
  if (!passage) return;
  passage.classList.add("found");
  // A highlight inside a formula would split its TeX.
  for (const maths of passage.querySelectorAll(".math")) maths.classList.add("nohighlight");
  for (const word of wordsOf(asked.get("highlight"))) {
    if (word.length > 2) _highlightText(passage, word, "highlighted"); // from sphinx_highlight.js
  }
  for (const fold of document.querySelectorAll("details:has(.found)")) fold.open = true;
  follow(() => {
    const line = passage.matches("pre") && passage.querySelector(".highlighted");
    (line || passage).scrollIntoView({ block: "center", behavior: "instant" });
  });
}

/** The query goes in each result's address, so that it works in a new tab and after Back. */
function passQueryOn(results) {
  const search = new URLSearchParams({ highlight: asked.get("q") });
  new MutationObserver(() => {
    for (const link of results.querySelectorAll("li > a")) link.search = search;
  }).observe(results, { childList: true, subtree: true });
}

document.addEventListener("DOMContentLoaded", () => {
  document.querySelectorAll("#search-results").forEach(passQueryOn);
  // After a reload or Back, the browser returns to where the reader was.
  if (performance.getEntriesByType("navigation")[0].type === "navigate") land();
});

// On a phone, the contents would stay open over the section that was chosen.
addEventListener("click", (event) => event.target.closest("a[href^='#']")?.closest("dialog")?.close());
