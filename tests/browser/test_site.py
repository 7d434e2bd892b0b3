"""The site's static pages: layout, printing, search and links."""

import pytest

from course_utils.publish.sources import list_lesson_files
from tests.browser.web_tools import find_page_name

# The contrast ratio of an element's text with the nearest opaque background, as WCAG defines it.
CONTRAST_RATIO = """(element) => {
    const parse = (color) => color.match(/[\\d.]+/g).map(Number);
    const getLuminance = (channels) => [0.2126, 0.7152, 0.0722]
        .reduce((sum, weight, index) => sum + weight * (channels[index] / 255) ** 2.2, 0.05);
    const text = getLuminance(parse(getComputedStyle(element).color));
    while (parse(getComputedStyle(element).backgroundColor)[3] < 1) element = element.parentElement;
    const background = getLuminance(parse(getComputedStyle(element).backgroundColor));
    return Math.max(text / background, background / text);
}"""
CLIPPED_BLOCKS = """(selector) => [...document.querySelectorAll(selector)]
    .filter((block) => block.scrollWidth > block.clientWidth + 1)
    .map((block) => block.outerHTML.slice(0, 200))"""
IS_IN_VIEWPORT = """(selector) => {
    const box = document.querySelector(selector)?.getBoundingClientRect();
    return scrollY > 0 && box?.top >= 0 && box.top < innerHeight;
}"""


@pytest.fixture
def open_lesson(open_page, site_url):
    def open_and_typeset(page_name, **options):
        page = open_page(f"{site_url}/notebooks/{page_name}", **options)
        page.evaluate("MathJax.startup.promise")
        return page

    return open_and_typeset


def test_lesson_has_formulas_images_and_folded_help_without_loading_python(open_lesson):
    page = open_lesson(find_page_name("playgrounds.learning_rate()"))
    page.locator(".gd-playground").first.wait_for()
    assert page.locator("article mjx-container mjx-assistive-mml").count()
    assert page.locator("article img").evaluate_all("all => all.every((image) => image.alt)")
    solution = page.locator("details:has(pre)").first
    assert not solution.locator("pre").is_visible()
    solution.locator("summary").click()
    assert solution.locator("pre").is_visible()
    requested_urls = page.evaluate("performance.getEntriesByType('resource').map((e) => e.name)")
    assert [url for url in requested_urls if "pyodide" in url or "numpy" in url] == []
    assert page.errors == []


def test_diagnose_report_is_legible_in_the_dark_theme(open_lesson):
    page = open_lesson(find_page_name('"%%diagnose\\n'), color_scheme="dark")
    report = page.locator(".cell", has_text="%%diagnose").locator(".text_html").first
    for element in (report.locator("b").first, report.locator("code").first):
        assert element.evaluate(CONTRAST_RATIO) > 4.5


def test_code_is_not_clipped_on_screen_or_on_paper(open_lesson):
    page = open_lesson(find_page_name("playgrounds.race()"))
    assert page.evaluate(CLIPPED_BLOCKS, "article pre") == []
    page.set_viewport_size({"width": 700, "height": 1000})  # the printable width of A4
    page.emulate_media(media="print")
    assert page.evaluate(CLIPPED_BLOCKS, "article pre") == []


def test_dark_page_prints_in_the_light_theme(open_lesson):
    page = open_lesson(f"{list_lesson_files()[0].stem}.html", color_scheme="dark")
    get_theme = "document.documentElement.dataset.theme"
    page.evaluate(f"addEventListener('beforeprint', () => window.printedTheme = {get_theme})")
    page.pdf(page_ranges="1")
    assert page.evaluate(f"[printedTheme, {get_theme}]") == ["light", "dark"]


def test_phone_keeps_figures_legible_and_marks_everything_that_scrolls(open_lesson):
    page = open_lesson(find_page_name("playgrounds.tangent()"), width=390)
    page.locator(".gd-figure.gd-scrollable").first.wait_for()
    page.evaluate("new Promise((resolve) => setTimeout(() => requestAnimationFrame(resolve), 100))")
    scales = page.locator("article img:visible").evaluate_all(
        "images => images.map((image) => image.width / image.naturalWidth)"
    )
    assert min(scales) > 0.65  # an 11 pt label is then 10 px high
    blocks = "article :is(pre, div.math, div.math > *, .gd-figure):not(.gd-scrollable)"
    assert page.evaluate(CLIPPED_BLOCKS, blocks) == []
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_search_typesets_excerpts_and_opens_at_the_match(open_page, site_url):
    page = open_page(f"{site_url}/search.html?q=beta")
    page.locator("#search-results .context mjx-container").first.wait_for()
    page.wait_for_function("!document.querySelector('#search-results').innerText.includes('\\\\')")
    page.goto(f"{site_url}/search.html?q=Nesterov")
    page.locator("#search-results a[href*=notebooks][href*='#gd-block']").first.click()
    page.wait_for_url("**/notebooks/*")
    block_selector = page.evaluate("location.hash")
    page.wait_for_function(IS_IN_VIEWPORT, arg=block_selector)
    assert "nesterov" in page.locator(block_selector).text_content().lower()


def test_search_opens_at_the_match_from_a_file_url(open_page, site_directory):
    page = open_page((site_directory / "search.html").as_uri() + "?q=Nesterov")
    page.locator("#search-results a[href^=notebooks]:not([href*='#'])").first.click()
    page.wait_for_function(IS_IN_VIEWPORT, arg="article :is(p, pre):not(details *) .highlighted")


def test_every_glossary_entry_links_to_a_lesson(open_page, site_directory):
    page = open_page((site_directory / "docs/glossary.html").as_uri())
    links = page.locator("article tbody tr").evaluate_all(
        "rows => rows.map((row) => row.querySelector('td:last-child a')?.getAttribute('href'))"
    )
    assert links and all(links)
    assert all((site_directory / "docs" / link.split("#")[0]).is_file() for link in links)


def test_every_page_loads_only_bundled_files(site_directory):
    for file in site_directory.rglob("*.html"):
        assert 'src="http' not in file.read_text(encoding="utf-8"), file.name
