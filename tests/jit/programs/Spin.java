public class Spin {
    static int mix(int t, int i) {
        return (t * 31 + i) % 1000003;
    }
    public static void main(String[] arguments) {
        int t = 0;
        for (int i = 0; i < 50000000; i++)
            t = mix(t, i);
        System.out.println(t);
    }
}
