// Threads, collections, faults that become exceptions, and a child process.
import java.util.stream.IntStream;

public class Guest {
    static int recurse(int depth) { return recurse(depth + 1) + 1; }

    static int length(String text) {
        try { return text.length(); } catch (NullPointerException error) { return -1; }
    }

    public static void main(String[] arguments) throws Exception {
        System.out.println(IntStream.range(0, 300000).parallel()
            .map(n -> length(n % 100000 == 99999 ? null : Integer.toString(n))).sum());
        System.gc();
        try { recurse(0); } catch (StackOverflowError error) { System.out.println("overflowed"); }
        System.out.println(new ProcessBuilder("sh", "-c", "exit 5").start().waitFor());
        System.exit(3);
    }
}
