// Choosing, pasting or dropping pictures, sending them, and showing a ranking.

export async function ask(address, options) {
  const response = await fetch(address, options).catch(() => {
    throw new Error("the server does not answer");
  });
  const content = await response.json().catch(() => ({ error: response.statusText }));
  if (!response.ok) throw new Error(content.error);
  return content;
}

const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

export function showRanking(section, entries, share, text) {
  const rows = entries.map((entry) => {
    const row = make("li");
    row.append(
      entry.artwork ? make("img", { src: `api/artwork/${entry.number}`, alt: "" }) : make("span"),
      make("b", { textContent: entry.label }),
      make("progress", { value: Math.max(0, share(entry)) }),
      make("span", { textContent: text(entry) }),
    );
    return row;
  });
  section.querySelector(".ranking").replaceChildren(...rows);
}

// `show` fills in an answer, and returns its heading.
export function takePictures(section, address, limit, show) {
  const [form, input, previews, verdict] = ["form", "input", ".previews", ".verdict"].map((part) =>
    section.querySelector(part),
  );
  let files = [];

  function clear(heading) {
    verdict.textContent = heading;
    section.querySelector(".ranking").replaceChildren();
    section.querySelector(".seen")?.setAttribute("hidden", "");
  }

  function choose(chosen) {
    if (section.hidden || !chosen.length) return;
    files = [...chosen].slice(0, input.multiple ? undefined : 1);
    previews.querySelectorAll("img").forEach((image) => URL.revokeObjectURL(image.src));
    previews.replaceChildren(
      ...files.map((file) => make("img", { src: URL.createObjectURL(file), alt: file.name })),
    );
    clear("");
  }

  input.addEventListener("change", () => {
    choose(input.files);
    input.value = "";
  });
  addEventListener("paste", (event) => choose(event.clipboardData.files));
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", (event) => {
    event.preventDefault();
    choose(event.dataTransfer.files);
  });

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (!files.length) return clear("Choose a picture first.");
    if (files.reduce((sum, file) => sum + file.size, 0) > limit) {
      return clear(`That is more than ${limit / 1e6} MB.`);
    }
    const [body, sent] = [new FormData(), files];
    files.forEach((file) => body.append("image", file));
    clear("Looking…");
    try {
      const answer = await ask(address, { method: "POST", body });
      if (sent === files) verdict.textContent = show(answer, section);
    } catch (error) {
      if (sent === files) clear(`That did not work: ${error.message}.`);
    }
  });
}
