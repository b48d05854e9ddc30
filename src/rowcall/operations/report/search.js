// Shows the rows of the index that have every word of the search. It reads text, and writes no markup.
const box = document.getElementById("search");
const rows = [...document.querySelectorAll("#index tr[data-words]")];
const body = rows.length ? rows[0].parentNode : null;

function search() {
  const words = box.value.toLowerCase().split(/\s+/).filter(Boolean);
  const inName = (row) => words.filter((word) => row.dataset.name.includes(word)).length;
  const found = rows.filter((row) => words.every((word) => row.dataset.words.includes(word)));
  found.sort((one, other) => inName(other) - inName(one));
  rows.forEach((row) => (row.hidden = true));
  found.forEach((row) => (body.appendChild(row).hidden = false));
  document.getElementById("found").textContent = `${found.length} of ${rows.length}`;
  return found;
}

box.addEventListener("input", () => {
  search();
  if (location.hash !== "#index") location.hash = "index";
  box.focus();
});
box.addEventListener("keydown", (event) => {
  if (event.key === "Enter") search()[0]?.querySelector("a").click();
});
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && document.activeElement !== box) {
    event.preventDefault();
    box.select();
  }
});
