// Choosing, pasting or dropping pictures, sending them, and showing a ranking.

import { apology, ask, request } from "./server.js";

export const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
export const counted = (count) => `${count} picture${count === 1 ? "" : "s"}`;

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

// What the browser cannot show, the server converts. What neither can read keeps only its name.
function previewOf(file) {
  const image = make("img", { src: URL.createObjectURL(file), alt: file.name });
  const frame = make("span", { className: "preview" });
  async function convert() {
    URL.revokeObjectURL(image.src);
    const converted = await request("api/preview", { method: "POST", body: file });
    image.src = URL.createObjectURL(await converted.blob());
  }
  const showName = () => frame.replaceChildren(file.name);
  image.addEventListener("error", () => convert().catch(showName), { once: true });
  frame.append(image);
  return frame;
}

// With `most` above one, pictures are collected. `show` fills in an answer, and returns its heading.
export function takePictures(section, address, { most, bytes }, show) {
  const part = (selector) => section.querySelector(selector);
  const [form, input, previews] = ["form", "input", ".previews"].map(part);
  let files = [];

  function clear(heading) {
    part(".verdict").textContent = heading;
    part(".ranking").replaceChildren();
    part(".seen")?.setAttribute("hidden", "");
    part(".box")?.remove();
  }

  function forget() {
    files = [];
    previews.querySelectorAll("img").forEach((image) => URL.revokeObjectURL(image.src));
    previews.replaceChildren();
  }

  function announce(notice) {
    part(".notice").textContent = notice;
    part("[type=reset]")?.toggleAttribute("hidden", !files.length);
  }

  function choose(chosen, folders = []) {
    const notices = folders.map((name) => `${name} is a folder: open it, and choose its pictures.`);
    if (most === 1 && chosen.length) forget();
    const taken = [];
    for (const file of chosen.slice(0, most - files.length)) {
      const size = [...files, ...taken, file].reduce((sum, each) => sum + each.size, 0);
      if (size <= bytes) taken.push(file);
      else notices.push(`${file.name} would take this past ${bytes / 1e6} MB.`);
    }
    if (chosen.length > most - files.length) {
      notices.push(`This takes ${counted(most)} at a time, so the others were left out.`);
    }
    if (taken.length) files = [...files, ...taken];
    previews.append(...taken.map(previewOf));
    if (taken.length || !files.length) clear("");
    announce(notices.join(" "));
  }

  function receive(transfer) {
    if (section.hidden) return;
    const items = [...transfer.items].filter((item) => item.kind === "file");
    if (!items.length) {
      return announce("That is text or an address. Copy the picture itself, or save it first.");
    }
    const isFolder = (item) => item.webkitGetAsEntry()?.isDirectory;
    choose(
      items.filter((item) => !isFolder(item)).map((item) => item.getAsFile()),
      items.filter(isFolder).map((item) => item.webkitGetAsEntry().name),
    );
  }

  function work(isBusy) {
    part(".send").disabled = isBusy;
    part(".working").hidden = !isBusy;
  }

  input.addEventListener("change", () => {
    choose([...input.files]);
    input.value = "";
  });
  addEventListener("paste", (event) => receive(event.clipboardData));
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", (event) => {
    event.preventDefault();
    receive(event.dataTransfer);
  });
  form.addEventListener("reset", () => {
    forget();
    clear("");
    announce("");
  });

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (!files.length) return announce("Choose a picture first.");
    const [body, sent] = [new FormData(), files];
    files.forEach((file) => body.append("image", file));
    clear(`Looking at ${counted(files.length)}…`);
    announce("");
    work(true);
    try {
      const answer = await ask(address, { method: "POST", body });
      if (sent === files) part(".verdict").textContent = show(answer, section);
    } catch (error) {
      if (sent === files) clear(apology(error));
    }
    work(false);
    part(".verdict").scrollIntoView({ block: "nearest" });
  });
}
