import { ask, showRanking, takePictures } from "./pictures.js";
import { startQuiz } from "./quiz.js";

const features = await ask("api/features");
const tabs = ["identify", ...["quiz", "lookalike"].filter((name) => features[name])];
const tab = (name) => document.getElementById(`${name}-tab`);

function showTab() {
  const current = tabs.find((name) => location.hash === `#${name}`) ?? tabs[0];
  for (const name of tabs) {
    const link = document.querySelector(`nav a[href="#${name}"]`);
    tab(name).hidden = name !== current;
    link.hidden = false;
    link.ariaCurrent = name === current ? "page" : null;
  }
}

takePictures(tab("identify"), "api/identify", features.upload_limit, (answer, section) => {
  const percent = (guess) => `${(100 * guess.probability).toFixed(1)}%`;
  showRanking(section, answer.guesses, (guess) => guess.probability, percent);
  const seen = section.querySelector(".seen");
  const noun = answer.guesses.every((guess) => guess.number === null) ? "classes" : "species";
  seen.querySelector("img").src = `data:image/png;base64,${answer.seen}`;
  seen.querySelector("figcaption").textContent =
    `What the ${answer.kind} model saw. It knows ${answer.classes} ${noun}.`;
  seen.hidden = false;
  return answer.sure ? `It's ${answer.guesses[0].label}!` : `Not sure: ${answer.reason}. The best guesses:`;
});

takePictures(tab("lookalike"), "api/lookalike", features.upload_limit, (answer, section) => {
  const similarity = (entry) => entry.similarity;
  showRanking(section, answer.lookalikes, similarity, (entry) => entry.similarity.toFixed(2));
  return `Most like ${answer.lookalikes[0].label}`;
});

startQuiz(tab("quiz"), features.tiers);
addEventListener("hashchange", showTab);
showTab();
