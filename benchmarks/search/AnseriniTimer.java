import com.fasterxml.jackson.databind.ObjectMapper;
import io.anserini.index.IndexCollection;
import io.anserini.search.ScoredDoc;
import io.anserini.search.SimpleSearcher;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;

/** Times Anserini on a workload, in a warm JVM: AnseriniTimer FOLDER THREADS SECONDS. */
public class AnseriniTimer {
  static final int CHECKED_QUERIES = 50;

  static Path folder;
  static int threads;
  static double seconds;

  public static void main(String[] args) throws Exception {
    folder = Path.of(args[0]);
    threads = Integer.parseInt(args[1]);
    seconds = Double.parseDouble(args[2]);

    // The bare index is Anserini's fastest for BM25. The full one can do what kpindex's can:
    // show the text, and run RM3.
    String[] full = {"-storeContents", "-storeDocvectors"};
    index("warm-up", "anserini-warm-up", full);
    index("warm-up", "anserini-warm-up");
    double bareSeconds = index("corpus", "anserini-bare");
    double fullSeconds = index("corpus", "anserini-full", full);

    SimpleSearcher bm25 = open("anserini-bare");
    SimpleSearcher rm3 = open("anserini-full");
    rm3.set_rm3();
    Map<String, Object> searches = new HashMap<>();
    for (String name : List.of("long", "short")) {
      List<String> queries = Files.readAllLines(folder.resolve(name + ".txt"));
      searches.put("bm25 " + name + " 1000", time(bm25, queries, 1000));
      searches.put("bm25 " + name + " 10", time(bm25, queries, 10));
      searches.put("rm3 " + name + " 10", time(rm3, queries, 10));
    }
    new ObjectMapper().writeValue(
        folder.resolve("anserini.json").toFile(),
        Map.of("index_seconds", fullSeconds, "bare_seconds", bareSeconds, "searches", searches));
  }

  static double index(String corpus, String index, String... options) throws Exception {
    List<String> args = new ArrayList<>(List.of(
        "-collection", "JsonCollection", "-threads", Integer.toString(threads), "-quiet",
        "-input", folder.resolve(corpus).toString(), "-index", folder.resolve(index).toString()));
    args.addAll(List.of(options));
    long start = System.nanoTime();
    IndexCollection.main(args.toArray(String[]::new));
    return secondsSince(start);
  }

  static SimpleSearcher open(String index) throws Exception {
    SimpleSearcher searcher = new SimpleSearcher(folder.resolve(index).toString());
    searcher.set_bm25(0.9f, 0.4f);
    return searcher;
  }

  /** Works in batches, so that a slow setting need not finish all the queries. */
  static Map<String, Object> time(SimpleSearcher searcher, List<String> queries, int hits) {
    long start = System.nanoTime();
    List<List<String>> ids = search(searcher, queries, 0, CHECKED_QUERIES, hits);
    int done = CHECKED_QUERIES;
    for (; secondsSince(start) < seconds; done += CHECKED_QUERIES) {
      search(searcher, queries, done, CHECKED_QUERIES, hits);
    }
    // A few large batches, since each starts and stops a pool of threads.
    int batch = Math.max(CHECKED_QUERIES, done / 2);
    start = System.nanoTime();
    for (done = 0; secondsSince(start) < seconds; done += batch) {
      search(searcher, queries, done, batch, hits);
    }
    return Map.of("rate", done / secondsSince(start), "ids", ids);
  }

  static List<List<String>> search(
      SimpleSearcher searcher, List<String> queries, int first, int count, int hits) {
    List<String> names = IntStream.range(0, count).mapToObj(Integer::toString).toList();
    List<String> batch =
        IntStream.range(first, first + count).mapToObj(i -> queries.get(i % queries.size())).toList();
    Map<String, ScoredDoc[]> found = searcher.batch_search(batch, names, hits, threads);
    return names.stream()
        .map(name -> Arrays.stream(found.get(name)).map(hit -> hit.docid).toList())
        .toList();
  }

  static double secondsSince(long start) {
    return (System.nanoTime() - start) / 1e9;
  }
}
