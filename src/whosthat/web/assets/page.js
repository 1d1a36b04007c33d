import { counted, make, showRanking, takePictures } from "./pictures.js";
import { startQuiz } from "./quiz.js";
import { apology, ask } from "./server.js";

const tab = (name) => document.getElementById(`${name}-tab`);

function showTab(tabs) {
  const current = tabs.find((name) => location.hash === `#${name}`) ?? tabs[0];
  for (const name of tabs) {
    const link = document.querySelector(`nav a[href="#${name}"]`);
    tab(name).hidden = name !== current;
    link.hidden = false;
    link.ariaCurrent = name === current ? "page" : null;
  }
}

function markFigure(preview, [left, top, right, bottom]) {
  const box = make("span", { className: "box", title: "The figure that was found" });
  box.style.inset = [top, 1 - right, 1 - bottom, left].map((share) => `${100 * share}%`).join(" ");
  preview.append(box);
}

function showAnswer(answer, section) {
  const percent = (guess) => `${(100 * guess.probability).toFixed(1)}%`;
  showRanking(section, answer.guesses, (guess) => guess.probability, percent);
  if (answer.box) markFigure(section.querySelector(".preview"), answer.box);
  const seen = section.querySelector(".seen");
  const noun = answer.guesses.every((guess) => guess.number === null) ? "classes" : "species";
  const source = answer.box ? ", cut from the box in your picture" : "";
  seen.querySelector("img").src = `data:image/png;base64,${answer.seen}`;
  seen.querySelector("figcaption").textContent =
    `What the ${answer.kind} model saw${source}. It knows ${answer.classes} ${noun}.`;
  seen.hidden = false;
  section.querySelector(".notice").textContent = answer.note ?? "";
  return answer.sure ? `It's ${answer.guesses[0].label}!` : `Not sure: ${answer.reason}. The best guesses:`;
}

function showLookalikes({ lookalikes, pooled, left_out }, section) {
  showRanking(section, lookalikes, (each) => each.similarity, (each) => each.similarity.toFixed(2));
  const reasons = left_out.map((file) => `Left out ${file.path}: ${file.error}.`);
  section.querySelector(".notice").textContent = reasons.join(" ");
  return `Most like ${lookalikes[0].label}, from ${counted(pooled)}`;
}

function start(features) {
  const tabs = ["identify", ...["quiz", "lookalike"].filter((name) => features[name])];
  const limits = { most: features.most_pooled, bytes: features.upload_limit };
  takePictures(tab("identify"), "api/identify", { ...limits, most: 1 }, showAnswer);
  takePictures(tab("lookalike"), "api/lookalike", limits, showLookalikes);
  showTab(tabs);
  startQuiz(tab("quiz"), features);
  addEventListener("hashchange", () => showTab(tabs));
}

ask("api/features").then(start, (error) => {
  const outage = document.getElementById("outage");
  outage.querySelector("span").textContent = apology(error);
  outage.querySelector("button").addEventListener("click", () => location.reload());
  outage.hidden = false;
});
