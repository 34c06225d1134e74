//! The results of capture as bars in SVG, with a scale for each workload.

use super::Comparison;

const WIDTH: usize = 720;
const BARS_START: usize = 210;
const LONGEST_BAR: f64 = 430.0;
const LINE: usize = 22;

pub fn svg(comparisons: &[Comparison]) -> String {
    let (mut body, mut y) = (String::new(), LINE / 2);
    for Comparison { workload, costs } in comparisons {
        y += LINE;
        body +=
            &format!("<text x='16' y='{y}' font-weight='bold'>{workload}: {}</text>\n", workload.summary());
        let longest = costs.iter().map(|(_, cost)| cost.wall_seconds).fold(0.0, f64::max);
        for (tool, cost) in costs {
            y += LINE;
            let (seconds, length) = (cost.wall_seconds, LONGEST_BAR * cost.wall_seconds / longest);
            let colour = if tool.is_ours() { "#0b62d6" } else { "#9aa3ad" };
            body += &format!(
                "<text x='{}' y='{y}' text-anchor='end'>{tool}</text>\
                 <rect x='{BARS_START}' y='{}' width='{length:.1}' height='16' fill='{colour}'/>\
                 <text x='{:.1}' y='{y}'>{seconds:.1} s</text>\n",
                BARS_START - 8,
                y - 13,
                BARS_START as f64 + length + 6.0,
            );
        }
        y += LINE / 2;
    }
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{WIDTH}' height='{0}' viewBox='0 0 {WIDTH} {0}' role='img' \
         font-family='sans-serif' font-size='13' fill='#1c2128'>\n\
         <title>Seconds to read a PostgreSQL backlog into a file; shorter is better</title>\n\
         <rect width='100%' height='100%' fill='white'/>\n{body}</svg>\n",
        y + LINE / 2
    )
}
