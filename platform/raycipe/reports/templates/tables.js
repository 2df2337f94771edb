// A number that is partly scrolled out of view reads as another: 118.0 as 8.0. So its whole column is hidden.
for (const box of document.querySelectorAll(".scroll")) {
  const { rows } = box.querySelector("table");
  const hideCutNumbers = () => {
    const [first, ...others] = rows[0].cells;
    const edge = first.getBoundingClientRect().right;
    const cut = others.map((heading) => heading.getBoundingClientRect().left < edge - 6);
    for (const row of rows) cut.forEach((isCut, at) => row.cells[at + 1].classList.toggle("cut", isCut));
    box.classList.toggle("scrolled", box.scrollLeft > 0);
  };
  box.addEventListener("scroll", hideCutNumbers);
  addEventListener("resize", hideCutNumbers);
}
