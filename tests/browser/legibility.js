// What is wrong with an explorer as it is on the screen, for test_pictures.py.
(root) => {
  const faults = [];
  const holds = (outer, inner) => inner.left >= outer.left - 1 && inner.right <= outer.right + 1
    && inner.top >= outer.top - 1 && inner.bottom <= outer.bottom + 1;
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const parent = walker.currentNode.parentElement;
    const size = parseFloat(getComputedStyle(parent).fontSize) * (parent.getScreenCTM?.().a ?? 1);
    if (parent.checkVisibility() && size < 10.99) faults.push(`${size} px: ${parent.textContent}`);
  }
  const boxes = [...root.querySelectorAll("g.node, g.cluster")].map((box) => {
    const outline = box.querySelector(".outline, .cluster > rect").getBoundingClientRect();
    const texts = [...box.querySelectorAll("text")];
    for (const text of texts) if (!holds(outline, text.getBoundingClientRect())) faults.push(`outside: ${text.textContent}`);
    return [outline, box.textContent];
  });
  boxes.forEach(([a, name], index) => boxes.slice(0, index).forEach(([b, other]) => {
    if (a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom) faults.push(`${name} covers ${other}`);
  }));
  const screen = root.closest(".jp-WindowedPanel-outer")?.getBoundingClientRect() ?? new DOMRect(0, 0, innerWidth, innerHeight);
  for (const control of root.querySelectorAll("button, select, input, .msnb-frame, [role=status]")) {
    if (control.checkVisibility() && !holds(screen, control.getBoundingClientRect())) faults.push(`off the screen: ${control.outerHTML.slice(0, 80)}`);
  }
  const [frame, picture] = [".msnb-frame", ".msnb-picture"].map((each) => root.querySelector(each).getBoundingClientRect());
  if (picture.width > frame.width + 24) faults.push(`${picture.width} px wide, in ${frame.width}`);
  return faults;
}
