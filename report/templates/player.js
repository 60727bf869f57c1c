// A plot's download link shares the picture's bytes, so that the page holds them once.
for (const plot of document.querySelectorAll(".plot")) {
  plot.querySelector("a").href = plot.querySelector("img").src;
}

for (const player of document.querySelectorAll(".player")) {
  const frames = JSON.parse(player.dataset.frames);
  const [picture, slider, button, readout] = ["img", "input", "button", "output"].map((tag) =>
    player.querySelector(tag),
  );
  let timer = null;
  let touched = matchMedia("(prefers-reduced-motion: reduce)").matches;

  const show = (index) => {
    const frame = frames[index];
    slider.value = index;
    picture.style.objectPosition = `0 ${(100 * index) / Math.max(frames.length - 1, 1)}%`;
    player.classList.toggle("in-alarm", Boolean(frame.alarm));
    const score = Number(frame.score.toPrecision(3));
    readout.textContent = `${frame.t_s.toFixed(2)} s · ${frame.alarm ? "alarm" : "score"} ${score}`;
  };
  const play = (on) => {
    clearInterval(timer);
    timer = on ? setInterval(() => show((slider.valueAsNumber + 1) % frames.length), 50) : null;
    button.textContent = on ? "Pause" : "Play";
  };

  button.onclick = () => {
    touched = true;
    play(timer === null);
  };
  slider.oninput = () => {
    touched = true;
    play(false);
    show(slider.valueAsNumber);
  };
  new IntersectionObserver((seen) => touched || play(seen.at(-1).isIntersecting)).observe(player);
  show(slider.valueAsNumber);
}
