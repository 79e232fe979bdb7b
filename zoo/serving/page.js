// Whatever comes from the model or from a file reaches the page as a text node, never as markup.

const BARS = 5, REASONS = 12, ROWS_SHOWN = 100, CARDS_KEPT = 60, MOST_CHOICES = 200, PAD = 280;
const byId = (id) => document.getElementById(id);
const inputs = byId("inputs"), answers = byId("answers");
let model, token = "", drawsHeat;
let takeFiles = () => {}; // What becomes of files that are pasted, or dropped anywhere.

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child || child === 0));
  return made;
}
const text = (className, words) => element("p", { className }, words);
const button = (words, onclick) => element("button", { type: "button", onclick }, words);
const problem = (error) => element("p", { className: "error", role: "alert" }, capitalized(error.message));
const capitalized = (words) => words.replace(/^(cannot|the|this|a|row|send) /, (word) => word[0].toUpperCase() + word.slice(1));
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const number = (value) => value?.toLocaleString("en", Math.abs(value) < 1000 ? { maximumSignificantDigits: 4 } : { maximumFractionDigits: 0 }) ?? "no number";

// Asking the server.

async function request(path, { headers, ...options } = {}) {
  let response;
  try {
    response = await fetch(path, { ...options, headers: { ...headers, ...(token && { authorization: `Bearer ${token}` }) } });
  } catch {
    throw new Error("The server does not answer. Is zoo serve still running?");
  }
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(detail ?? `The server answered with the status ${response.status}.`), { status: response.status });
}

function post(body, wishes, headers) {
  const usable = Object.entries(wishes).filter(([name, value]) => value && model.parameters.includes(name));
  return request(`predict?${new URLSearchParams(usable)}`, { method: "POST", body, headers });
}

async function predict(body, explain) {
  const response = await post(body, { top: BARS, interval: 0.9, explain });
  return (await response.json()).predictions;
}

function asForm(files) {
  const form = new FormData();
  for (const file of files) {
    if (file.size > model.limits.body_bytes) throw new Error(`${file.name} is larger than ${model.limits.body_bytes / 1e6} MB, the limit.`);
    form.append("files", file, file.name);
  }
  return form;
}

// Not every network has a heat map, and only trying tells.
async function predictPictures(files) {
  if (!drawsHeat) return (await predict(asForm(files), false))[0];
  try {
    return (await predict(asForm(files), true))[0];
  } catch (error) {
    if (error.status !== 422) throw error;
    const [answer] = await predict(asForm(files), false);
    drawsHeat = false;
    return answer;
  }
}

// Showing an answer.

function bar(label, figure, share, signed = false) {
  const fill = element("div", { className: share < 0 ? "bar against" : "bar" });
  const width = Math.abs(share) * (signed ? 50 : 100);
  Object.assign(fill.style, { width: `${width}%`, left: `${signed ? 50 - (share < 0) * width : 0}%` });
  const track = element("div", { className: signed ? "track signed" : "track" }, fill);
  return element("li", {}, element("span", {}, label), track, element("span", { className: "figure" }, figure));
}

function classBars(answer) {
  const rows = [];
  for (let rank = 1; rank <= BARS; rank++) {
    const suffix = `tag_${rank}` in answer || rank > 1 ? `_${rank}` : "";
    const name = answer[`tag${suffix}`] ?? answer[`prediction${suffix}`], share = answer[`confidence${suffix}`];
    if (name !== undefined) rows.push(bar(name, percent(share), share));
  }
  const heading = "tag_1" in answer ? answer.prediction.replaceAll("|", ", ") || "No tag" : answer.prediction;
  return [element("h2", {}, heading), element("ul", { className: "bars" }, ...rows)];
}

function values(answer) {
  return model.targets.flatMap((target) => {
    const suffix = model.targets.length > 1 ? `_${target}` : "", low = answer[`low${suffix}`], high = answer[`high${suffix}`];
    const range = low !== undefined && text("quiet", `Nine times in ten, the true value is from ${number(low)} to ${number(high)}.`);
    return [element("h2", {}, `${target}: ${number(answer[`prediction${suffix}`])}`), range];
  });
}

function contributions(answer) {
  const isChance = "confidence" in answer;
  const ranked = Object.entries(answer.contributions).sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
  const rest = ranked.length > REASONS + 1 ? ranked.splice(REASONS) : [];
  if (rest.length) ranked.push([`${rest.length} other columns`, rest.reduce((sum, [, value]) => sum + value, 0)]);
  const largest = Math.max(...ranked.map(([, value]) => Math.abs(value))) || 1;
  const size = (value) => (isChance ? (100 * value).toFixed(1) : number(Number(value.toPrecision(3))));
  const rows = ranked.map(([name, value]) => bar(name, (value < 0 ? "−" : "+") + size(Math.abs(value)), value / largest, true));
  const subject = model.positive ?? answer.tag_1 ?? answer.prediction;
  const meaning = isChance
    ? `In percentage points of the chance of “${subject}”, which is ${percent(answer.average)} on average.`
    : `To the average ${model.targets[0]} of ${number(answer.average)}.`;
  return [element("h3", {}, "What each column adds"), text("quiet", meaning), element("ul", { className: "bars reasons" }, ...rows)];
}

function shown(answer) {
  const cause = answer.unfamiliar_because || "it is unlike the training data";
  return [
    answer.unfamiliar && text("note", `This answer means little: ${cause}.`),
    ...("confidence" in answer ? classBars(answer) : values(answer)),
    ...(answer.contributions ? contributions(answer) : []),
  ].filter(Boolean);
}

const newCard = () => element("article", { className: "card" }, text("quiet", "Working…"));

// Fills a card with what `parts` gives, or with its error in words.
async function fill(card, parts) {
  card.replaceChildren(...(await parts().catch((error) => [problem(error)])));
}

// A card in place of all others. One that a later card has replaced finishes unseen.
async function showOnly(parts, reveal = true) {
  const card = newCard(), earlier = answers.firstElementChild;
  card.style.minHeight = earlier ? `${earlier.offsetHeight}px` : "";
  answers.replaceChildren(card);
  await fill(card, parts);
  card.style.minHeight = "";
  if (reveal) card.scrollIntoView({ block: "nearest" });
}

// Pictures.

async function preview(file) {
  const image = element("img", { src: URL.createObjectURL(file), alt: file.name });
  const isShown = await image.decode().then(() => true, () => false); // The server reads more formats than a browser.
  URL.revokeObjectURL(image.src);
  return isShown && image;
}

const figure = (image, caption) => element("figure", {}, image, element("figcaption", {}, caption));

async function pictureParts(file) {
  const [answer, own] = await Promise.all([predictPictures([file]), preview(file)]);
  const heat = answer.heat_map && element("img", { src: answer.heat_map, alt: "Heat map" });
  if (heat && own && !model.input.cropped && !model.input.handwriting) {
    const proportion = own.naturalWidth / own.naturalHeight; // The model saw the whole picture, in its own proportions.
    heat.className = "stretched";
    Object.assign(heat.style, { aspectRatio: proportion, maxWidth: `${300 * proportion}px` });
  }
  const pictures = [own ? figure(own, file.name) : text("quiet", file.name), heat && figure(heat, "What speaks for it glows")];
  return [element("div", { className: "pictures" }, ...pictures), ...shown(answer)];
}

async function showPictures(files) {
  const cards = files.slice(0, CARDS_KEPT).map(newCard);
  const earlier = [...answers.querySelectorAll(".card")].slice(0, CARDS_KEPT - cards.length);
  answers.replaceChildren(...cards, ...earlier);
  if (files.length > CARDS_KEPT) answers.prepend(text("note", `These are the first ${CARDS_KEPT} of ${files.length}. zoo predict takes any number.`));
  for (const [place, card] of cards.entries()) {
    await fill(card, () => pictureParts(files[place]));
    if (place === 0) card.scrollIntoView({ block: "nearest" });
  }
}

function dropZone(words, choice, onFiles, { accept = "image/*,.heic,.tif,.tiff", multiple = false, above, beside } = {}) {
  const chooser = element("input", { type: "file", accept, multiple, hidden: true });
  chooser.onchange = () => {
    if (chooser.files.length) onFiles([...chooser.files]);
    chooser.value = "";
  };
  const buttons = element("div", { className: "buttons" }, beside, button(choice, () => chooser.click()));
  const zone = element("div", { className: "drop" }, text("quiet", words), above, buttons, chooser);
  return Object.assign(zone, { takeFiles: onFiles });
}

// `onChange` gets the drawing after each stroke, and null when it is cleared.
function drawingPad(onChange) {
  const canvas = element("canvas", { width: PAD, height: PAD, role: "img", ariaLabel: "Drawing area. To use a keyboard, choose a picture." });
  const pen = Object.assign(canvas.getContext("2d"), { lineWidth: 18, lineCap: "round", lineJoin: "round", fillStyle: "white" });
  const wipe = () => pen.fillRect(0, 0, PAD, PAD);
  const placeOf = (event) => [event.offsetX * PAD / canvas.clientWidth, event.offsetY * PAD / canvas.clientHeight];
  let last = null;
  canvas.onpointerdown = (event) => {
    if (event.button || !event.isPrimary) return;
    canvas.setPointerCapture(event.pointerId);
    last = placeOf(event);
    canvas.onpointermove(event);
  };
  canvas.onpointermove = (event) => {
    if (!last || !event.isPrimary) return;
    pen.beginPath();
    pen.moveTo(last[0] - 0.01, last[1]); // So that a tap leaves a dot.
    pen.lineTo(...(last = placeOf(event)));
    pen.stroke();
  };
  canvas.onpointerup = canvas.onpointercancel = () => {
    if (last) canvas.toBlob((blob) => onChange(new File([blob], "drawing.png")));
    last = null;
  };
  wipe();
  return { canvas, clear: button("Clear", () => (wipe(), onChange(null))) };
}

function setUpPictures() {
  takeFiles = showPictures;
  if (!model.input.handwriting) {
    inputs.append(dropZone("Drop or paste photos here.", "Choose photos", showPictures, { multiple: true }));
    return;
  }
  const pad = drawingPad((file) => (file ? showOnly(() => pictureParts(file), false) : answers.replaceChildren()));
  const options = { multiple: true, above: pad.canvas, beside: pad.clear };
  inputs.append(dropZone("Draw one character, or drop or paste photos.", "Choose photos", showPictures, options));
}

function setUpPair() {
  const given = [null, null], holders = [element("div"), element("div")];
  const pads = given.map((_, side) => model.input.handwriting && drawingPad((file) => give(side, file, true)));

  async function give(side, file, isDrawn = false) {
    given[side] = file;
    if (given.every(Boolean)) showOnly(async () => shown(await predictPictures(given)), !isDrawn);
    else answers.replaceChildren(text("quiet", "The answer comes when both pictures are there."));
    const picture = isDrawn ? pads[side].canvas : (await preview(file)) || text("", file.name);
    if (given[side] === file && holders[side].firstChild !== picture) holders[side].replaceChildren(picture);
  }
  const giveFrom = (side, files) => files.slice(0, 2).forEach((file, place) => give(files.length > 1 ? place : side, file));
  takeFiles = (files) => giveFrom(given[0] ? 1 : 0, files);
  const zones = ["first", "second"].map((word, side) => {
    holders[side].append(pads[side].canvas ?? "");
    return dropZone(pads[side] ? "Draw or drop" : "Drop or paste", `Choose the ${word}`, (files) => giveFrom(side, files), { above: holders[side], beside: pads[side].clear });
  });
  inputs.append(element("div", { className: "pair" }, ...zones));
}

// Tables and arrays.

function field(column, place) {
  const label = element("label", { className: "field" }, column.name + (column.unit ? ` (${column.unit})` : ""));
  const options = column.categories.map((name) => new Option(name, name));
  if (column.kind !== "category") {
    label.append(element("input", { type: column.kind === "date" ? "text" : "number", step: "any" }));
  } else if (options.length <= MOST_CHOICES) {
    label.append(element("select", {}, ...options, new Option("(empty)", "")));
  } else {
    label.append(element("input"), element("datalist", { id: `choices-${place}` }, ...options));
    label.control.setAttribute("list", `choices-${place}`);
  }
  label.control.value = column.usual ?? "";
  return label;
}

function rowForm(content, rowsOf) {
  const form = element("form", {}, content, element("button", { className: "main send" }, "Predict"));
  form.onsubmit = (event) => {
    event.preventDefault();
    showOnly(async () => shown((await predict(JSON.stringify({ rows: rowsOf() }), true))[0]));
  };
  return form;
}

function answerTable(rows, details) {
  const isMain = (name) => /^(input|confidence|unfamiliar)$|^(prediction|low|high)/.test(name) && !(model.classes.length && /_\d+$/.test(name));
  const names = Object.keys(rows[0]).filter((name) => isMain(name) && rows[0][name] !== null);
  const cell = (name, value) => {
    if (typeof value === "boolean") return value ? "yes" : "no";
    return name === "confidence" ? percent(value) : typeof value === "string" ? value : number(value);
  };
  const why = (row) => Object.assign(button("Why", () => {
    details.replaceChildren(element("h3", {}, `Row ${row.input}`), ...shown(row));
    details.scrollIntoView({ block: "nearest" });
  }), { ariaLabel: `Why, row ${row.input}` });
  const line = (row) => element("tr", {}, row.contributions && element("td", {}, why(row)), ...names.map((name) => element("td", {}, cell(name, row[name]))));
  const head = element("tr", {}, rows[0].contributions && element("td"), ...names.map((name) => element("th", { scope: "col" }, name)));
  const table = element("table", {}, element("thead", {}, head), element("tbody", {}, ...rows.slice(0, ROWS_SHOWN).map(line)));
  return element("div", { className: "scroll", tabIndex: 0, role: "region", ariaLabel: "The answers" }, table);
}

async function fileParts(file) {
  let explain = true;
  const rows = await predict(asForm([file]), true).catch((error) => {
    if (error.status !== 413) throw error;
    return predict(asForm([file]), (explain = false));
  });
  const details = element("div");
  const download = Object.assign(button("Download the answers", async () => {
    try {
      const response = await post(asForm([file]), { interval: 0.9, explain }, { accept: "text/csv" });
      const href = URL.createObjectURL(await response.blob());
      element("a", { href, download: `${file.name.replace(/\.[^.]*$/, "")}-answers.csv` }).click();
    } catch (error) {
      details.replaceChildren(problem(error));
    }
  }), { className: "main" });
  const unfamiliar = rows.filter((row) => row.unfamiliar).length;
  return [
    element("h2", {}, `${file.name}: ${number(rows.length)} row${rows.length === 1 ? "" : "s"}`),
    unfamiliar && text("note", `Unfamiliar rows, whose answers mean little: ${number(unfamiliar)}.`),
    !explain && model.parameters.includes("explain") && text("quiet", `What each column adds is given for files of up to ${number(model.limits.explained_inputs)} rows.`),
    download,
    rows.length > ROWS_SHOWN && text("quiet", `The first ${ROWS_SHOWN}:`),
    rows.length && answerTable(rows, details),
    details,
  ].filter(Boolean);
}

function setUpTable() {
  const columns = model.input.columns, fields = columns.map(field);
  const cellOf = ({ control }) => (control.value === "" ? null : control.type === "number" ? control.valueAsNumber : control.value);
  const rowsOf = () => [Object.fromEntries(columns.map((column, place) => [column.name, cellOf(fields[place])]))];
  takeFiles = ([file]) => showOnly(() => fileParts(file));
  const zone = dropZone("Drop a CSV file here, or fill in one row below.", "Choose a CSV file", takeFiles, { accept: ".csv,.tsv,.txt" });
  inputs.append(zone, rowForm(element("div", { className: "fields" }, ...fields), rowsOf));
}

function setUpArray() {
  const count = model.input.shape.reduce((a, b) => a * b);
  const boxes = Array.from({ length: model.input.count }, () => element("textarea", { rows: 5, required: true }));
  const numbersIn = (box) => {
    const words = box.value.split(/[\s,;[\]]+/).filter(Boolean), odd = words.find((word) => !Number.isFinite(Number(word)));
    if (odd) throw new Error(`“${odd}” is not a number.`);
    if (words.length !== count) throw new Error(`There are ${words.length} numbers, but the model takes ${count}.`);
    return words.map(Number);
  };
  const fields = boxes.map((box) => element("label", { className: "field" }, `${count} numbers, with commas or spaces between them`, box));
  inputs.append(rowForm(element("div", {}, ...fields), () => boxes.map(numbersIn)));
}

// Starting.

async function start() {
  const trouble = byId("trouble");
  try {
    model = await (await request("model")).json();
  } catch (error) {
    const isLocked = error.status === 401;
    byId("login").hidden = !isLocked;
    Object.assign(trouble, { hidden: isLocked && !token, textContent: isLocked ? "That is not the token." : capitalized(error.message) });
    byId("token").focus();
    return;
  }
  byId("login").hidden = trouble.hidden = true;
  document.title = byId("name").textContent = model.name;
  byId("description").textContent = model.description;
  byId("result").textContent = model.result.replace(/^./, (letter) => letter.toUpperCase());
  document.body.classList.toggle("handwriting", model.input.handwriting);
  drawsHeat = model.parameters.includes("explain");
  inputs.replaceChildren();
  ({ table: setUpTable, array: setUpArray, image: model.input.count > 1 ? setUpPair : setUpPictures })[model.input.kind]();
}

byId("login").onsubmit = (event) => {
  event.preventDefault();
  token = byId("token").value.trim().replace(/[^ -~]/g, "?"); // A header holds only ASCII.
  start();
};
addEventListener("dragover", (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
});
addEventListener("dragleave", () => document.body.classList.remove("dragging"));
addEventListener("drop", (event) => {
  document.body.classList.remove("dragging");
  event.preventDefault();
  const files = [...event.dataTransfer.files];
  if (files.length) (event.target.closest?.(".drop")?.takeFiles ?? takeFiles)(files);
  else answers.prepend(text("note", "That is no file. Save it first, or copy it and paste it here."));
});
addEventListener("paste", (event) => {
  const isTyping = event.target.matches?.("input, textarea"); // Cells from a spreadsheet come with a picture of them.
  if (event.clipboardData.files.length && !isTyping) takeFiles([...event.clipboardData.files]);
});
start();
