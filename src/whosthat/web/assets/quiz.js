import { ask } from "./pictures.js";

export function startQuiz(section, tiers) {
  const part = (selector) => section.querySelector(selector);
  if (!tiers.length) {
    for (const child of section.children) child.hidden = child !== part(".absent");
    return;
  }
  const score = { you: 0, model: 0, rounds: 0 };
  let round, revealed;

  function next() {
    round = `api/quiz/${part("select").value}/${Math.floor(Math.random() * 2 ** 48)}`;
    revealed = false;
    part(".question").src = round;
    part(".portrait").hidden = true;
    part("input").value = part(".verdict").textContent = part(".outcome").textContent = "";
    part("button").textContent = "Reveal";
  }

  async function reveal() {
    const asked = round;
    revealed = true;
    part("button").textContent = "Next";
    const result = await ask(`${asked}/reveal?${new URLSearchParams({ name: part("input").value })}`);
    score.you += result.right;
    score.model += result.model_right;
    score.rounds += 1;
    part(".score").textContent = `You ${score.you}, the model ${score.model}, of ${score.rounds}`;
    if (asked !== round) return;
    part(".verdict").textContent = `It's ${result.label}!`;
    part(".outcome").textContent =
      `You were ${result.right ? "right" : "wrong"}. The model said ${result.model_guess}.`;
    Object.assign(part(".portrait"), { src: `api/artwork/${result.number}`, hidden: false });
  }

  part("select").append(...tiers.map((tier) => new Option(tier)));
  part("select").addEventListener("change", next);
  part("form").addEventListener("submit", (event) => {
    event.preventDefault();
    if (revealed) return next();
    reveal().catch((error) => (part(".verdict").textContent = `That did not work: ${error.message}.`));
  });
  next();
}
