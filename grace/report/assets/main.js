// Draws the page.

showOverview();
showQuestions();

$("#theme").addEventListener("click", () => {
  const root = document.documentElement.style;
  const isDark = root.colorScheme
    ? root.colorScheme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  root.colorScheme = isDark ? "light" : "dark";
});

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, select")) return;
  event.preventDefault();
  $("#search").focus();
});
