// Typeset the maths, fit each slide to its frame, and only then start the show.

const LARGEST = 28, WITH_A_FIGURE = 23, READABLE = 20, SMALLEST = 16; // sizes of type, in pixels

function shrinkToFit(content, size) {
  const overflows = () =>
    content.scrollHeight > content.clientHeight + 1 || content.scrollWidth > content.clientWidth + 1;
  do content.style.fontSize = `${size}px`;
  while (overflows() && --size >= SMALLEST);
  return size;
}

// Text goes beside a figure if that leaves the figure clearly larger, and the text readable.
function fit(content) {
  const figure = content.querySelector(":scope > img");
  if (!figure) return shrinkToFit(content, LARGEST);
  const layOut = (beside) => {
    content.classList.toggle("beside", beside);
    const size = shrinkToFit(content, WITH_A_FIGURE);
    const zoom = Math.min(figure.width / figure.naturalWidth, figure.height / figure.naturalHeight);
    return { size, zoom };
  };
  const beside = layOut(true), below = layOut(false);
  if (beside.size >= READABLE && beside.zoom > 1.1 * below.zoom) layOut(true);
}

function start() {
  document.querySelectorAll(".content").forEach(fit);
  Reveal.initialize({
    width: 1280,
    height: 720,
    margin: 0.02,
    center: false,
    hash: true,
    slideNumber: "c/t",
    transition: "none",
    scrollActivationWidth: null,
  });
}

window.MathJax = {
  jax: ["input/TeX", "output/HTML-CSS"],
  "HTML-CSS": { availableFonts: [], webFont: "STIX-Web", imageFont: null, matchFontHeight: false, scale: 110 },
  tex2jax: { inlineMath: [["$", "$"]], processEscapes: true, ignoreClass: "output" },
  messageStyle: "none",
  showMathMenu: false,
  AuthorInit: () => MathJax.Hub.Register.StartupHook("End", start),
};
